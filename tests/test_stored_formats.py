"""What users stored with a release opens in every later one. Never rewrite a file in the golden folders."""

import json
import shutil

import pytest

import agentpack
from agentpack.core.digests import digest_of
from agentpack.trust.envelope import claimed_statement
from tests.fuzz.targets import TARGETS
from tests.support.publisher import signatures_of
from tests.support.tools import REPOSITORY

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
