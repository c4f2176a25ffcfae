"""docs/containers.md works as written, with Buildah for Docker and Bubblewrap for the kubelet."""

import base64
import os
import shlex
import sys
from pathlib import Path

import bcrypt
import pytest
import yaml

from tests.support.containers import Images, Pod, run_in
from tests.support.distribution import distribution
from tests.support.projects import APP_ID, write_files
from tests.support.publisher import large_files
from tests.support.tools import REPOSITORY, run_tool
from tests.test_docs import blocks

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="changing users needs root on Linux"),
]

PAGE = "docs/containers.md"
RELEASES = "registry.example.com/team"
PASSWORD = "only for this test"
AGENT = {"main.py": "import os\nprint('running as', os.getuid(), os.access(__file__, os.W_OK))\n"}


def arguments_of(start):
    """The rest of the one command on the page that starts so."""
    [line] = [line for line in "".join(blocks(PAGE, "sh")).splitlines() if line.startswith(start)]
    return shlex.split(line)[2:]


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    """Buildah copies every layer, and on a disk that takes most of the time."""
    folder = tmp_path_factory.mktemp("images")
    if run_tool("mount", "-t", "tmpfs", "tmpfs", folder, check=False).returncode:
        pytest.skip("this machine does not allow mounts")
    yield folder
    run_tool("umount", "--lazy", folder)


@pytest.fixture(scope="module")
def images(memory):
    context = write_files(memory / "context", {"Dockerfile": blocks(PAGE, "dockerfile")[0]})
    wheel = [word.replace("$CHECKOUT", str(REPOSITORY)) for word in arguments_of("pip wheel")]
    run_tool(sys.executable, "-m", "pip", "wheel", *wheel, cwd=context)
    run_tool(sys.executable, "-m", "pip", "download", "--dest", memory / "index", *context.glob("*.whl"))
    images = Images(memory)
    images.add_python("docker.io/library/python:3.13-slim", memory / "index")
    images.build(context, *arguments_of("docker build -t registry.example.com/tools"))
    return images


@pytest.fixture
def host(tmp_path):
    """A registry that wants a login, which the publisher has."""
    (tmp_path / "htpasswd").write_bytes(b"ci:" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
    auth = {"htpasswd": {"realm": "tests", "path": str(tmp_path / "htpasswd")}}
    with distribution(tmp_path / "registry", auth=auth) as server:
        write_files(Path(os.environ["DOCKER_CONFIG"]), {"config.json": logins(server.host)})
        yield server.host


def logins(host):
    return {"auths": {host: {"auth": base64.b64encode(f"ci:{PASSWORD}".encode()).decode()}}}


def test_a_release_goes_into_an_image(cli, images, host, publisher, stranger, tmp_path):
    folder = tmp_path / "context"
    cli("push", publisher.release(AGENT), f"{host}/team/notes")
    files = {"Dockerfile": blocks(PAGE, "dockerfile")[1], "logins.json": logins(host)}
    flags = [word.replace(RELEASES, f"{host}/team") for word in arguments_of("docker build -t notes")]

    refused = images.build(write_files(folder, files | {"release.pub": stranger.pub.read_text()}), *flags, check=False)
    assert refused.returncode != 0
    assert "untrusted-key" in refused.stdout + refused.stderr

    images.build(write_files(folder, {"release.pub": publisher.pub.read_text()}), *flags)
    root = images.root_of("notes")
    assert cli.ok("verify", root / "agent", "--key", publisher.pub).json["verified"]
    assert run_in(root, ["python", "/agent/main.py"], user=(65532, 65532)).stdout == "running as 65532 False\n"
    assert not (root / "logins").exists()
    assert not (root / "usr/local/bin/agentpack").exists()


def test_a_release_goes_into_a_volume(cli, images, host, publisher, stranger, tmp_path, monkeypatch):
    spec = yaml.safe_load(blocks(PAGE, "yaml")[0].replace(RELEASES, f"{host}/team"))["spec"]
    pod, command = Pod(spec, images, tmp_path / "volumes"), spec["initContainers"][0]["command"]
    installed = pod.volume("agent") / "release"
    (pod.volume("agent") / "lost+found").mkdir()
    monkeypatch.chdir(write_files(tmp_path / "operator", {"release.pub": publisher.pub.read_text()}))
    cli("trust", "add", *arguments_of("agentpack trust add")[1:])
    pod.project("agent-trust", {"trust.toml": Path("trust.toml").read_text()})
    pod.project("agent-logins", {"config.json": logins(host)})

    def publish(version, bundle):
        cli("push", bundle, f"{host}/team/notes", "--force")
        command[2] = f"{command[2].rpartition(':')[0]}:{version}"

    def assert_runs(version):
        result = pod.start()
        assert result.stdout == "running as 65532 False\n", result.stderr
        assert cli.ok("verify", installed, "--key", publisher.pub).json["record"]["application"]["version"] == version

    def assert_refused(code):
        result = pod.start()
        assert result.returncode == 1
        assert f"error[{code}]" in result.stderr

    publish("1.0.0", stranger.release(AGENT))
    assert_refused("untrusted-key")
    assert os.listdir(pod.volume("agent")) == ["lost+found"]

    publish("1.0.0", publisher.release(AGENT))
    assert_runs("1.0.0")
    before = (installed / "main.py").stat().st_ino
    assert_runs("1.0.0")
    assert (installed / "main.py").stat().st_ino == before

    publish("1.1.0", publisher.release(AGENT | large_files(), "1.1.0"))
    assert_refused("authority-widened")
    quieter = Path("trust.toml").read_text().replace("applications =", 'upgrades = "grants"\napplications =')
    pod.project("agent-trust", {"trust.toml": quieter})
    assert_runs("1.1.0")
    installed_reference = command[2]
    publish("0.9.0", publisher.release(AGENT, "0.9.0"))
    assert_refused("downgrade")
    command[2] = installed_reference

    cli("trust", "revoke", "--release", f"{APP_ID}@1.1.0", "--policy", "trust.toml")
    pod.project("agent-trust", {"trust.toml": Path("trust.toml").read_text()})
    assert_refused("release-revoked")
