"""The manual's commands work as written, and its lists are complete."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from agentpack.core import limits
from agentpack.manifests.settings import read_settings
from agentpack.trust.policy_file import parse_layer
from tests.support.hub import Hub, on_terminal, plugin_files, skill
from tests.support.projects import write_files
from tests.support.tools import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text("utf-8"))


def shell(line, folder):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "AGENTPACK_KEY_PASSWORD": "typed at the prompt"}
    return subprocess.run(
        line, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def steps_of(page):
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")))
    assert len(steps) >= 4
    return steps


def test_the_tutorial_as_written(tmp_path):
    folder = write_files(tmp_path / "work", {})
    for line, shown in steps_of("docs/tutorial.md"):
        result = shell(line, folder)
        assert result.returncode == int("# exits 1" in line), result.stdout
        assert shown in result.stdout


@pytest.mark.skipif(os.name == "nt", reason="it answers on a terminal")
def test_the_readme_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path / "home", {".claude/settings.json": {}})))
    Hub(tmp_path / "hub").repository("obra/superpowers").commit(plugin_files("superpowers"), tag="v1.0.0")
    folder = write_files(tmp_path / "work", {"my-agent/skills/greet/SKILL.md": skill("greet"), "my-agent/.env": "A=1"})
    (first, _), *others = steps_of("README.md")
    code, shown = on_terminal(shlex.split(first)[1:], "y\n", folder)
    assert code == 0, shown
    assert "installed superpowers 1.0.0" in shown
    for line, expected in others:
        result = shell(line, folder)
        assert result.returncode == 0, result.stdout
        assert expected.strip() in result.stdout


@pytest.mark.slow
def test_the_demo(tmp_path):
    result = shell(f"sh '{REPOSITORY}/examples/demo.sh'", tmp_path)
    assert result.returncode == 0, result.stdout
    assert re.search(r"(?s)verified and unpacked.*content-changed.*ask -> silent.*verified and unpacked", result.stdout)


@pytest.mark.parametrize("name", ["inbox-assistant/v1", "inbox-assistant/v2", "release-desk", "derby-predictor"])
def test_each_example_builds_with_no_warning(cli, publisher, tmp_path, name):
    project = shutil.copytree(REPOSITORY / "examples" / name, tmp_path / name, symlinks=True)
    released = cli.ok(
        "release", project, "--strict", "--run-evals", "--key", publisher.key, "--to", f"oci-layout:{tmp_path}/r"
    )
    cli("verify", released.json["reference"], "--key", publisher.pub)


def test_the_sample_configuration_is_valid():
    settings, packages, _lock = (text.encode() for text in blocks("docs/configuration.md", "toml"))
    (policy,) = (text.encode() for text in blocks("docs/trust-policy.md", "toml"))
    assert read_settings(settings)[1] == read_settings(packages)[1] == []
    assert parse_layer("trust.toml", policy).signers


def test_every_finding_code_and_setting_is_documented():
    source = "".join(path.read_text("utf-8") for path in (REPOSITORY / "agentpack").rglob("*.py"))
    documented = set(
        re.findall(r"`([a-z-]+)`", "".join(re.findall(r"(?m)^\|[^|]*", (REPOSITORY / "docs/findings.md").read_text())))
    )
    assert set(re.findall(r'\b(?:error|warning|info|severity|of|Hit)\(\s*"([a-z-]+)",', source)) <= documented
    assert {code for code in documented if f'"{code}"' not in source} == {"secret-not-requested", "host-not-requested"}
    configuration = (REPOSITORY / "docs/configuration.md").read_text()
    assert [
        limit
        for limit in vars(limits).values()
        if isinstance(limit, limits.Limit) and limit.setting not in configuration
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (name or page.name)).read_text("utf-8", "replace"))
        assert anchor in ("", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings))
