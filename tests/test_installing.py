"""Installed outside the checkout, from a wheel or from a git URL, agentpack does the same."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.tools import REPOSITORY, commit_all, run_tool


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_has_its_data(tmp_path, origin):
    source, environment = tmp_path / "source", tmp_path / "environment"
    for name in ("agentpack", "templates"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    if origin == "git":
        commit_all(source)
        package = f"git+file://{source}"
    else:
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True, capture_output=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "--quiet", package], check=True)
    shutil.rmtree(source)

    script = f"""
        sh '{REPOSITORY}/examples/demo.sh'
        agentpack init new --template claude-code
        agentpack build new --strict
        test -f new/.gitignore -a -f new/.claude/settings.json
        agentpack inspect new/dist/*.tar.gz --format html
        python -c 'import agentpack, os; assert os.path.exists(agentpack.__path__[0] + "/py.typed")'
    """
    path = f"{environment}/bin:{os.environ['PATH']}"
    assert "</html>" in run_tool("sh", "-ec", script, cwd=tmp_path, env=os.environ | {"PATH": path}).stdout
