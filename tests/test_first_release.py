"""What agentpack 0.1.0 stored works unchanged, and 0.1.0 verifies what is built today."""

import pytest

from tests.support.first_release import install_first_release
from tests.support.projects import write_files
from tests.support.publisher import large_files

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return install_first_release(tmp_path_factory.mktemp("first-release"))


def test_its_key_policy_layout_and_installed_folder(old, cli, publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_KEY_PASSWORD", "open sesame")
    layout, key, installed = f"oci-layout:{tmp_path}/layout", tmp_path / "k.key", tmp_path / "agent"
    old("keygen", "-o", tmp_path / "k")
    old("trust", "add", "team", tmp_path / "k.pub", "--app", "com.example.*")
    old("release", publisher.project({"knowledge/old.md": "old"}), "--key", key, "--to", layout)
    old("unpack", layout, installed)
    assert cli.ok("verify", installed).json["verified"]

    cli("release", publisher.project({"knowledge/new.md": "new"}, "1.1.0"), "--key", key, "--to", layout)
    write_files(installed, {"notes.md": "mine"})
    cli("unpack", layout, installed, "--accept-authority")
    assert (installed / "notes.md").read_text() == "mine"
    assert [path.name for path in (installed / "knowledge").iterdir()] == ["new.md"]

    (installed / "notes.md").unlink()
    cli("trust", "add", "other", publisher.pub)
    for target in (layout, installed):
        assert old("verify", target).startswith("verified com.example.notes 1.1.0")


def test_it_verifies_a_large_single_layer_from_a_registry(old, cli, publisher, registry):
    reference = f"{registry.host}/team/notes:1.0.0"
    cli("release", publisher.project(large_files()), "--single-layer", "--key", publisher.key, "--to", reference)
    assert old("verify", reference, "--key", publisher.pub).startswith("verified com.example.notes 1.0.0")
