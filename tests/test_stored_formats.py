"""What users stored with a release opens in every later one. Never rewrite a file in the golden folders."""

import json
import shutil

import pytest

import agentpack
from agentpack.core.digests import digest_of
from agentpack.trust.envelope import claimed_statement
from tests.fuzz.targets import TARGETS
from tests.support.projects import snapshot, write_files
from tests.support.publisher import signatures_of
from tests.support.tools import REPOSITORY, git

GOLDEN = REPOSITORY / "tests/golden/v1"
INBOX = GOLDEN / "com.example.inbox-assistant-1.0.0.tar.gz"
KEYS = [GOLDEN / "ed25519.pub", GOLDEN / "p256.pub"]


@pytest.mark.parametrize(
    "name", [INBOX.name, "com.example.layered-0.1.0.tar.gz", "release-desk-1.0.0.tar.gz", "derby-predictor-1.tar.gz"]
)
def test_a_golden_bundle_verifies_everywhere(tmp_path, name):
    bundle = GOLDEN / name
    reference = agentpack.push(bundle, f"oci-layout:{tmp_path}/layout").reference
    subjects = claimed_statement(signatures_of(bundle).read_bytes().splitlines()[0]).subjects
    assert subjects == (digest_of(bundle.read_bytes()), reference.partition("@")[2])
    agentpack.unpack(bundle, tmp_path / "folder", keys=KEYS)
    for target in (bundle, reference, tmp_path / "folder"):
        assert len(agentpack.verify(target, keys=KEYS).signers) == 2


def test_the_golden_policy_lock_and_settings(tmp_path):
    release = agentpack.unpack(INBOX, tmp_path / "project", policy=GOLDEN / "trust.toml")
    for name in ("app.lock.json", "agentpack.toml"):
        shutil.copy(GOLDEN / name, tmp_path / "project")
    rebuilt = agentpack.build(tmp_path / "project", locked=True, run_evals=True)
    assert (rebuilt.content_digest, rebuilt.record["evidence"]) == (release.content_digest, release.record["evidence"])
    assert json.loads((GOLDEN / "app.lock.json").read_bytes())["plugins"]["calendar"]["version"] == "1.4.2"


@pytest.mark.parametrize("name", TARGETS)
def test_each_fuzz_target_takes_its_seeds_and_their_halves(name):
    target, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        target(seed)
        target(seed[: len(seed) // 2])


SECOND = REPOSITORY / "tests/golden/0.2.0"
NOTES = SECOND / "com.example.notes-1.0.0.tar.gz"


def test_the_keyless_signature_approval_and_policy_of_0_2_0(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(SECOND / "trust.toml"))
    reference = agentpack.push(NOTES, f"oci-layout:{tmp_path}/layout").reference
    agentpack.unpack(NOTES, tmp_path / "folder")
    for target in (NOTES, reference, tmp_path / "folder"):
        release = agentpack.verify(target)
        assert [signer.name for signer in (*release.signers, *release.approvers)] == ["publisher", "ci", "security"]


def test_a_project_of_0_2_0_installs_and_keeps_its_files(tmp_path):
    agentpack.push(NOTES, f"oci-layout:{tmp_path}/releases")
    project = shutil.copytree(SECOND / "project", tmp_path / "app")
    (package,) = agentpack.install(project=project, locked=True).packages
    assert (package.id, package.version, package.tools) == ("com.example.notes", "1.0.0", ("claude-code", "codex"))
    for name in ("agentpack.toml", "agentpack.lock"):
        assert (project / name).read_bytes() == (SECOND / "project" / name).read_bytes()
    shutil.copy(project / "receipt.json", project / ".agents/packages/.receipt.json")
    agentpack.remove("notes", project=project)
    assert [path.name for path in project.iterdir()] == ["receipt.json"]


THIRD = REPOSITORY / "tests/golden/0.3.0"


@pytest.fixture
def project_of_0_3_0(tmp_path):
    """A fresh clone, with the settings that were committed beside the lock."""
    stored = THIRD / "project"
    places = {"config.toml": ".codex/config.toml", "hooks.json": ".codex/hooks.json", "AGENTS.md.txt": "AGENTS.md"}
    places |= {"agentpack.toml": "agentpack.toml", "agentpack.lock": "agentpack.lock"}
    return write_files(tmp_path / "app", {place: (stored / name).read_bytes() for name, place in places.items()})


def test_a_project_of_0_3_0_installs_from_its_lock(project_of_0_3_0, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_HOME", str(shutil.copytree(THIRD / "home", tmp_path / "home")))
    agentpack.push(THIRD / "com.example.notes-1.0.0.tar.gz", f"oci-layout:{tmp_path}/registry/notes")
    git(tmp_path, "clone", "--bare", "--quiet", THIRD / "market.bundle", "hub/acme/market")
    git(tmp_path, "config", "--global", f"url.{tmp_path.as_uri()}/hub/.insteadOf", "https://git.example.com/")
    # The catalog's registry is long gone, so its copy must not be due for a refresh.
    for copy in (tmp_path / "home").rglob("*.json"):
        copy.touch()
    packages = agentpack.install(project=project_of_0_3_0, locked=True).packages
    assert [(package.name, package.type) for package in packages] == [("notes", "registry"), ("tasks", "git")]
    assert (project_of_0_3_0 / "agentpack.lock").read_bytes() == (THIRD / "project/agentpack.lock").read_bytes()


@pytest.mark.parametrize("has_receipt", [False, True])
def test_what_0_3_0_placed_is_removed_with_no_source(project_of_0_3_0, has_receipt):
    if has_receipt:
        write_files(project_of_0_3_0, {".agents/packages/.receipt.json": (THIRD / "project/receipt.json").read_bytes()})
    assert agentpack.remove("notes", "tasks", project=project_of_0_3_0).removed == ("notes", "tasks")
    assert [path for path in snapshot(project_of_0_3_0) if not path.startswith(".agents/packages/")] == []


def test_the_policy_and_the_catalogs_copy_of_0_3_0(cli, publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_HOME", str(shutil.copytree(THIRD / "home", tmp_path / "home")))
    assert [package["name"] for package in cli.ok("search", "--offline").json["packages"]] == ["notes"]
    revoked = publisher.release(application={"id": "com.example.notes", "name": "Notes", "version": "0.9.0"})
    assert cli.refused("verify", revoked, "--key", publisher.pub).errors == ["release-revoked"]


def test_a_catalog_of_0_3_0_can_be_followed(cli, tmp_path):
    (catalog,) = THIRD.glob("agentpack.catalog-*.tar.gz")
    agentpack.push(catalog, f"oci-layout:{tmp_path}/catalog")
    cli("trust", "follow", f"oci-layout:{tmp_path}/catalog", "--key", THIRD / "k.pub")
    assert [package["skills"] for package in cli.ok("search").json["packages"]] == [["notes"]]
