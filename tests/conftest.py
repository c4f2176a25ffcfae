import json
import os
import shutil
import tarfile
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from agentpack.cli.main import main
from agentpack.frameworks.placing import relocating_variables
from agentpack.trust import system_policy
from tests.support.distribution import distribution
from tests.support.installs import any_system, mounts, public_path  # noqa: F401
from tests.support.platforms import decomposing, no_links, windows  # noqa: F401
from tests.support.publisher import Publisher
from tests.support.server import serving
from tests.support.sigstore import other_sigstore, sigstore, sigstore_server  # noqa: F401
from tests.support.simulated import Simulated
from tests.support.tools import REPOSITORY

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_settings(tmp_path_factory, monkeypatch):
    """Keep the developer's trust policy, package cache, registry logins and git settings out of every test."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("AGENTPACK_", "GIT_"))]:
        monkeypatch.delenv(name)
    # With one of these, a test of --global would write into the developer's own agent tools.
    for name in relocating_variables():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AGENTPACK_HOME", str(home / "agentpack"))
    monkeypatch.setenv("DOCKER_CONFIG", str(home / "docker"))
    monkeypatch.delenv("REGISTRY_AUTH_FILE", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    # For a test that unsets AGENTPACK_HOME, under which the package cache lies.
    monkeypatch.setenv("AGENTPACK_CACHE", str(home / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
    # So that git reaches no public host, whatever address a test types.
    (home / "gitconfig").write_text(f'[url "{home.as_uri()}/missing/"]\ninsteadOf = https://\ninsteadOf = git@\n')
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # With this set, every process that a test starts would compile agentpack anew.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(autouse=True)
def own_system_policy(monkeypatch):
    """Absent until a test writes it. It lies outside pytest's folder, which the tests' other users may not enter."""
    folder = Path(tempfile.gettempdir(), f"agentpack-system-{uuid.uuid4()}")
    monkeypatch.setattr(system_policy, "system_policy_path", lambda: folder / "etc/trust.toml")
    yield
    shutil.rmtree(folder, ignore_errors=True)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def errors(self):
        """The codes of the errors in a --json result."""
        return [finding["code"] for finding in self.json["findings"] if finding["severity"] == "error"]

    def finding(self, code):
        return next(finding for finding in self.json["findings"] if finding["code"] == code)

    @property
    def warnings(self):
        return [finding["code"] for finding in self.json["findings"] if finding["severity"] == "warning"]


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. `expect=None` accepts any exit code."""

    def run(*arguments, expect=0):
        capsys.readouterr()
        result = Result(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert "internal-error" not in result.out + result.err, result
        assert expect in (None, result.code), result
        return result

    # With --json: `cli.ok(...)` must succeed, and `cli.refused(...)` must exit 1.
    run.ok = lambda *arguments: run(*arguments, "--json")
    run.refused = lambda *arguments: run(*arguments, "--json", expect=1)
    return run


@pytest.fixture
def publisher(tmp_path):
    return Publisher(tmp_path / "publisher")


@pytest.fixture
def stranger(tmp_path):
    return Publisher(tmp_path / "stranger", "stranger", "p256")


@pytest.fixture
def registry(tmp_path):
    """Real Distribution, over plain HTTP, with no login."""
    with distribution(tmp_path / "distribution") as server:
        yield server


@pytest.fixture
def simulated():
    server = Simulated()
    with serving(server) as server.host:
        yield server


@pytest.fixture
def samples(tmp_path):
    """Third-party sample projects, which are not part of this repository."""
    archive = REPOSITORY.parent / "shared" / "samples.tar.gz"
    if not archive.exists():
        pytest.skip("the third-party samples are not beside this checkout")
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "third-party", filter="data")
    return tmp_path / "third-party" / "samples"
