"""Which commands keep a release's signatures when they copy it, as docs/registries.md lists them."""

import pytest

from tests.support.distribution import distribution
from tests.support.tools import run_tool

ORAS = ("oras", "cp", "--from-plain-http", "--to-plain-http")
SKOPEO = ("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false")


@pytest.fixture
def mirror(tmp_path):
    with distribution(tmp_path / "mirror") as server:
        yield server


def test_only_some_copies_keep_the_signatures(cli, publisher, registry, mirror):
    source = f"{registry.host}/team/notes:1.0.0"
    digest = cli.ok("push", publisher.release(), source).json["reference"].partition("@")[2]
    copies = {
        "agentpack": lambda target: cli("copy", source, target),
        "oras-recursive": lambda target: run_tool(*ORAS, "-r", source, target),
        "oras": lambda target: run_tool(*ORAS, source, target),
        "skopeo": lambda target: run_tool(*SKOPEO, f"docker://{source}", f"docker://{target}"),
        "skopeo-all": lambda target: run_tool(*SKOPEO, "--all", f"docker://{source}", f"docker://{target}"),
    }

    def errors_in(name):
        return cli("verify", f"{mirror.host}/{name}@{digest}", "--key", publisher.pub, "--json", expect=None).errors

    for name, copy in copies.items():
        copy(f"{mirror.host}/{name}:1.0.0")
    assert {name: errors_in(name) for name in copies} == {
        "agentpack": [],
        "oras-recursive": [],
        "oras": ["unsigned"],
        "skopeo": ["unsigned"],
        "skopeo-all": ["unsigned"],
    }

    cli("copy", source, f"{mirror.host}/skopeo")
    assert errors_in("skopeo") == []
