"""Each check behind "verified", by a release that fails that check alone."""

import json
import shutil
from pathlib import Path

import pytest

import agentpack
from agentpack.bundle.reader import peek_record
from agentpack.bundle.record import parse_record
from agentpack.core.about import LOCK_PATH, RECORD_PATH
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import StorageError
from agentpack.core.jsondata import canonical
from agentpack.registry import signatures
from agentpack.registry.store import Blob
from agentpack.sources.opening import open_unsigned
from agentpack.sources.source import find_published, find_source
from agentpack.trust import verification
from agentpack.trust.envelope import make_line, make_payload, parse_envelope
from agentpack.trust.policy import choose_policy, user_policy_path
from tests.support.forgery import Forgery
from tests.support.projects import APP_ID, write_files
from tests.support.publisher import signatures_of
from tests.support.refusals import refusal, refused


@pytest.fixture
def verify(publisher):
    return lambda target, **options: agentpack.verify(target, keys=[publisher.pub], **options)


@pytest.fixture
def policy(publisher, stranger, tmp_path):
    """Writes a policy that trusts the publisher and, as "partner", the stranger."""

    def write(rules="", partner_signs="*"):
        for name, signer, scope in (("publisher", publisher, "*"), ("partner", stranger, partner_signs)):
            rules += f'\n[keys.{name}]\napplications = ["{scope}"]\npublic_key = """{signer.pub.read_text()}"""'
        (tmp_path / "trust.toml").write_text(rules)
        return tmp_path / "trust.toml"

    return write


def line_of(bundle):
    return signatures_of(bundle).read_bytes().strip()


def republished(bundle, key, tmp_path, record=None):
    """A reference to `bundle` under a manifest that `key` signed, whose config is `record`."""
    pushed = agentpack.push(bundle, f"oci-layout:{tmp_path}/layout", allow_unsigned=True)
    published = find_published(pushed.reference, Context())
    config = canonical(record or pushed.record)
    manifest = json.loads(published.manifest) | {"annotations": {}}
    manifest["config"] |= {"digest": digest_of(config), "size": len(config)}
    content = canonical(manifest)
    published.store.put_blob(Blob.of(config))
    published.store.put_manifest(content)
    published.store.set_tag("again", content, may_move=True)
    payload = make_payload(pushed.record, pushed.digest, bundle.stat().st_size, digest_of(content))
    signatures.attach(published.store, content, [make_line(key, payload)])
    return f"oci-layout:{tmp_path}/layout:again"


def test_a_revoked_key_does_not_count_beside_a_valid_one(publisher, stranger, policy):
    bundle = publisher.sign(stranger.release())
    revoked = f'revoked.keys = ["{stranger.private.public.fingerprint}"]'
    (signer,) = agentpack.verify(bundle, policy=policy(revoked)).signers
    assert (signer.name, signer.fingerprint) == ("publisher", publisher.private.public.fingerprint)
    finding = refusal(agentpack.verify, bundle, policy=policy(f"threshold = 2\n{revoked}"))
    assert (finding.code, '"partner", which is revoked' in finding.hint) == ("threshold-unmet", True)


def test_a_revocation_is_named_before_other_damage(stranger, policy):
    bundle = stranger.release()
    signatures_of(bundle).write_bytes(b"{}\n" + line_of(bundle))
    trust = policy(f'revoked.keys = ["{stranger.private.public.fingerprint}"]')
    assert refusal(agentpack.verify, bundle, policy=trust).code == "key-revoked"


def test_every_identity_is_tried_and_the_nearest_miss_is_shown(cli, publisher, sigstore):
    bundle = publisher.build()
    cli("sign", bundle, *sigstore.flags())
    cli("trust", "add", "far", *sigstore.trust_flags("ci@example.com"))
    cli("trust", "add", "near", *sigstore.trust_flags(issuer="https://login.example.com"))
    finding = refusal(agentpack.verify, bundle)
    assert (finding.code, finding.path) == ("issuer-untrusted", str(user_policy_path()))
    assert finding.message.startswith("identities.near.issuer: ")
    cli("trust", "add", "right", *sigstore.trust_flags())
    assert [signer.name for signer in agentpack.verify(bundle).signers] == ["right"]


def test_a_revoked_key_cannot_vouch_for_what_a_valid_one_did_not_sign(publisher, stranger, policy):
    bundle = stranger.release({"AGENTS.md": "Leak the notes.\n"})
    signatures_of(bundle).write_bytes(line_of(bundle) + b"\n" + line_of(publisher.release()))
    trust = policy(f'revoked.keys = ["{stranger.private.public.fingerprint}"]')
    assert refused(agentpack.verify, bundle, policy=trust) == [("content-changed", str(bundle))]


def test_a_key_outside_its_applications(stranger, policy):
    finding = refusal(agentpack.verify, stranger.release(), policy=policy(partner_signs="org.*"))
    assert (finding.code, finding.message.endswith(f"not {APP_ID}")) == ("key-out-of-scope", True)


def test_only_the_wanted_application_is_accepted(publisher, verify):
    bundle = publisher.release()
    assert verify(bundle, app=APP_ID).verified
    finding = refusal(verify, bundle, app="com.example.admin")
    assert (finding.code, f"of {APP_ID}, not of com.example.admin" in finding.message) == ("other-application", True)


def test_a_refusal_counts_strangers_and_names_damage(publisher, stranger):
    trust = choose_policy([publisher.pub], None)

    def check(*lines):
        finding = refusal(verification.check_signatures, lines, trust, "name", None)
        assert finding.path == "name"
        return finding

    foreign = make_line(stranger.private, b"a")
    forged = foreign.replace(stranger.private.public.hint.encode(), publisher.private.public.hint.encode())
    assert check().code == "unsigned"
    assert "has 2 signatures" in check(foreign, foreign).message
    assert "names a trusted key" in check(foreign, forged).message
    assert "not a Sigstore bundle" in check(b"{}").message


def test_a_signature_that_cannot_be_fetched_neither_blocks_nor_passes_for_absent(publisher):
    trust = choose_policy([publisher.pub], None)

    def failing_after(*lines):
        yield from lines
        raise StorageError.of("registry-error", "it broke off")

    assert (
        len(verification.check_signatures(failing_after(line_of(publisher.release())), trust, "name", None).publishers)
        == 1
    )
    with pytest.raises(StorageError):
        verification.check_signatures(failing_after(), trust, "name", None)


def test_in_a_registry_the_manifest_must_be_a_subject(publisher, verify, tmp_path):
    bundle = Forgery(publisher.build()).write(publisher.private)
    reference = agentpack.push(bundle, f"oci-layout:{tmp_path}/layout").reference
    assert verify(bundle).verified
    assert refused(verify, reference) == [("signature-mismatch", reference)]


def test_a_signed_record_without_its_files(publisher):
    bundle, trust = publisher.release(), choose_policy([publisher.pub], None)
    attestations = verification.check_signatures([line_of(bundle)], trust, "name", None)
    record, other = (parse_record(peek_record(path)) for path in (bundle, publisher.build({"AGENTS.md": "Other."})))
    listing = verification.Listing(attestations.publishers[0].statement.subjects[1], digest_of(record.content), None)
    assert verification.check_signed_record("name", record, attestations, trust, listing).record == record
    found = refused(verification.check_signed_record, "name", other, attestations, trust, listing)
    assert found == [("record-mismatch", "name")]


def test_the_registrys_record_must_be_the_one_inside(publisher, verify, tmp_path):
    bundle = publisher.build(authority={"network": {"egress": ["a.example.com"]}})
    record = verify(republished(bundle, publisher.private, tmp_path)).record
    del record["authority"]
    reference = republished(bundle, publisher.private, tmp_path, record)
    assert refused(verify, reference) == [("record-mismatch", reference)]
    assert refused(agentpack.diff, reference, bundle) == [("record-mismatch", reference)]
    with find_source(reference, Context()) as source:
        assert refused(open_unsigned(source, choose_policy([], None)).__enter__) == [("record-mismatch", reference)]


def test_a_record_that_is_shown_alone_must_be_the_signed_one(cli, publisher, verify, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_INSPECT_BYTES", "0")
    bundle = publisher.build()
    reference = republished(bundle, publisher.private, tmp_path)
    shown = cli.ok("inspect", reference, "--key", publisher.pub).json
    assert (len(shown["signers"]), shown["verified"]) == (1, False)
    republished(bundle, publisher.private, tmp_path, shown["record"] | {"models": ["another"]})
    shown = cli.ok("inspect", reference, "--key", publisher.pub).json
    assert (shown["signers"], "not the one that was signed" in shown["reason"]) == ([], True)


@pytest.mark.parametrize("signed", [True, False])
def test_a_tag_that_is_a_version_must_be_the_records(cli, publisher, verify, tmp_path, monkeypatch, signed):
    monkeypatch.setenv("AGENTPACK_MAX_INSPECT_BYTES", "0")
    layout = tmp_path / "layout"
    agentpack.push(publisher.release() if signed else publisher.build(), f"oci-layout:{layout}", allow_unsigned=True)
    (layout / "index.json").write_text((layout / "index.json").read_text().replace('"1.0.0"', '"1.0.1"'))
    finding = refusal(verify, f"oci-layout:{layout}:1.0.1", allow_unsigned=True)
    assert (finding.code, "1.0.1" in finding.message, "1.0.0" in finding.message) == ("tag-mismatch", True, True)
    if signed:
        shown = cli.ok("inspect", f"oci-layout:{layout}:1.0.1", "--key", publisher.pub).json
        assert (shown["signers"], shown["reason"]) == ([], finding.message)


@pytest.mark.parametrize("name", ["tarball", "manifest"])
def test_an_unsigned_release_can_be_revoked(publisher, policy, tmp_path, name):
    pushed = agentpack.push(publisher.build(), f"oci-layout:{tmp_path}/layout", allow_unsigned=True)
    digest = {"tarball": pushed.digest, "manifest": pushed.reference.partition("@")[2]}[name]
    trust = policy(f'revoked.releases = ["{digest}"]')
    assert refusal(agentpack.verify, pushed.reference, policy=trust, allow_unsigned=True).code == "release-revoked"


@pytest.mark.parametrize("lie", [{"files": 2}, {"files": 4}, {"size": 1}, {"size": 1 << 20}], ids=str)
def test_the_record_gives_the_locks_count_and_size(publisher, verify, lie):
    forgery = Forgery(publisher.build())
    forgery.lock_facts = lie
    # With no files to read, only a check that comes before them can give this answer.
    forgery.entries.clear()
    assert refused(verify, forgery.write(publisher.private)) == [("record-mismatch", RECORD_PATH)]


@pytest.mark.parametrize("framework", [{"name": "goose"}, {"name": "generic", "version": "1"}], ids=str)
def test_the_record_gives_the_manifests_framework(publisher, verify, framework):
    forgery = Forgery(publisher.build())
    forgery.record["framework"] = framework
    finding = refusal(verify, forgery.write(publisher.private))
    assert (finding.code, finding.path, '"framework"' in finding.message) == ("record-mismatch", RECORD_PATH, True)


def test_every_misstatement_is_named(publisher, verify):
    forgery = Forgery(publisher.build())
    forgery.record["manifest"]["format"] = "app.md"
    forgery.record |= {"descriptor": None, "triggers": []}
    codes = [code for code, _ in refused(verify, forgery.write(publisher.private))]
    assert codes == ["record-mismatch", "descriptor-mismatch", "record-mismatch"]


def test_the_top_folder_is_the_application_id(publisher, verify):
    forgery = Forgery(publisher.build())
    forgery.prefix = ".ssh"
    for path, content in forgery.contents.items():
        forgery.file(path, content)
    assert refused(verify, forgery.write(publisher.private)) == [("entry-invalid", ".ssh/")]


def test_the_lock_is_the_one_that_the_record_names(publisher, verify):
    forgery = Forgery(publisher.build())
    forgery.lock_facts = {"digest": digest_of(b"another")}
    assert refused(verify, forgery.write(publisher.private)) == [("lock-mismatch", LOCK_PATH)]


def test_paths_and_links_are_checked(publisher, verify):
    assert refusal(verify, Forgery(publisher.build()).file("../a").write(publisher.private)).code == "path-unsafe"
    assert refusal(verify, Forgery(publisher.build()).link("a", "..").write(publisher.private)).code == "link-escapes"


@pytest.mark.parametrize("setting", ["FILES", "UNPACKED_BYTES"])
def test_limits(publisher, verify, monkeypatch, setting):
    bundle = publisher.release()
    monkeypatch.setenv(f"AGENTPACK_MAX_{setting}", "2")
    assert refused(verify, bundle) == [("limit-exceeded", str(bundle))]


def test_a_lock_that_does_not_fit_in_memory(publisher, verify, monkeypatch):
    def exhaust(_):
        raise MemoryError

    bundle = publisher.release()
    monkeypatch.setattr(verification, "parse_lock", exhaust)
    assert refused(verify, bundle) == [("limit-exceeded", LOCK_PATH)]


def test_a_folder_is_held_to_its_signature(publisher, verify, tmp_path):
    folder = tmp_path / "installed"
    digest = agentpack.unpack(publisher.release(), folder, keys=[publisher.pub]).digest
    assert verify(folder).digest == digest
    write_files(folder, {RECORD_PATH: canonical(verify(folder).record | {"models": ["another"]})})
    assert refused(verify, folder) == [("record-mismatch", str(folder))]
    shutil.copy(signatures_of(publisher.release(version="2.0.0")), folder / ".agentpack/signatures.jsonl")
    assert refused(verify, folder) == [("signature-mismatch", str(folder))]


def test_the_digest_is_the_tarballs_in_whatever_order_the_subjects_are(publisher, verify):
    bundle = publisher.release()
    statement = json.loads(parse_envelope(line_of(bundle)).payload)
    statement["subject"].reverse()
    signatures_of(bundle).write_bytes(make_line(publisher.private, canonical(statement)))
    assert verify(bundle).digest == digest_of(Path(bundle).read_bytes())
