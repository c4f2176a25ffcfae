"""Trusting an identity: what passes, and the reason for each refusal."""

import base64
import json
import os

import pytest

from agentpack.core.jsondata import leaves
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.methods.interfaces import Rejected
from agentpack.trust.policy import user_policy_path
from agentpack.trust.trusted_roots import load_root
from tests.support.processes import run_apart
from tests.support.publisher import signatures_of
from tests.support.sigstore import AT_MAIN, GITHUB, WORKFLOW

NO_SOCKETS = """
import os
def hook(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os._exit(99)
sys.addaudithook(hook)
"""


@pytest.fixture
def signed(cli, publisher, sigstore):
    """Makes a keyless release. The user's policy trusts the usual identity."""
    cli("trust", "add", "ci", *sigstore.trust_flags())

    def sign(*flags, version="1.0.0"):
        bundle = publisher.build(version=version)
        cli("sign", bundle, *(flags or sigstore.flags()))
        return bundle

    return sign


def line_of(bundle):
    return json.loads(signatures_of(bundle).read_bytes())


def refusal(cli, bundle, line=None):
    if line is not None:
        signatures_of(bundle).write_text(json.dumps(line) + "\n")
    result = cli.refused("verify", bundle)
    (code,) = result.errors
    return f"{code}: {result.finding(code)['message']}"


def set_threshold(number):
    policy = user_policy_path()
    policy.write_text(f"threshold = {number}\n{policy.read_text()}")


def test_it_verifies_with_no_network_and_writes_nothing(signed, tmp_path):
    home = tmp_path / "empty-home"
    home.mkdir()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(home))
    result = run_apart("verify", signed(), "--json", prelude=NO_SOCKETS, env=folders)
    assert result.returncode == 0, result
    (signer,) = json.loads(result.stdout)["signers"]
    assert (signer["name"], signer["identity"], signer["issuer"]) == ("ci", AT_MAIN, GITHUB)
    assert os.listdir(home) == []


def test_another_identity(cli, signed, sigstore):
    other = f"{WORKFLOW}@refs/heads/feature"
    reason = refusal(cli, signed(*sigstore.flags(other)))
    assert reason.startswith("identity-untrusted")
    assert other in reason


def test_another_issuer(cli, signed, sigstore):
    reason = refusal(cli, signed(*sigstore.flags(issuer="https://login.example.com")))
    assert reason.startswith("issuer-untrusted")
    assert "https://login.example.com" in reason


def test_another_owner_calls_the_trusted_workflow(cli, signed, sigstore, monkeypatch):
    with monkeypatch.context() as careless_signer:
        careless_signer.setattr(IdentityVerifier, "check_claims", lambda *_: None)
        bundle = signed(*sigstore.flags(repository="other/agents"))
    assert "another owner ran it, in https://github.com/other/agents" in refusal(cli, bundle)
    cli("verify", signed(*sigstore.flags(repository="Acme/tools")))


def test_an_unknown_root(cli, signed, other_sigstore):
    reason = refusal(cli, signed(*other_sigstore.flags()))
    assert reason.startswith("root-unknown")
    assert "comes from an authority" in reason


@pytest.mark.parametrize(("member", "words"), [("tlogs", "by a transparency log"), ("ctlogs", "by a certificate log")])
def test_an_unknown_log(cli, signed, sigstore, other_sigstore, tmp_path, member, words):
    bundle = signed()
    root = json.loads(sigstore.root.read_text()) | {member: json.loads(other_sigstore.root.read_text())[member]}
    (tmp_path / "root.json").write_text(json.dumps(root))
    cli("trust", "remove", "ci")
    cli("trust", "add", "ci", *sigstore.trust_flags()[:4], "--trusted-root", tmp_path / "root.json")
    reason = refusal(cli, bundle)
    assert reason.startswith("root-unknown")
    assert words in reason


def test_without_a_root_the_public_one_is_used(cli, signed, sigstore):
    bundle = signed()
    cli("trust", "remove", "ci")
    cli("trust", "add", "ci", *sigstore.trust_flags()[:4])
    assert refusal(cli, bundle).startswith("root-unknown")


def test_a_missing_log_entry(cli, signed):
    bundle = signed()
    line = line_of(bundle)
    del line["verificationMaterial"]["tlogEntries"]
    assert refusal(cli, bundle, line).startswith("log-entry-missing")


def test_an_altered_log_entry(cli, signed):
    bundle, other = signed(), line_of(signed(version="2.0.0"))
    line = line_of(bundle)
    (entry,), (other_entry,) = (each["verificationMaterial"]["tlogEntries"] for each in (line, other))
    for altered in (
        other_entry,
        entry | {"integratedTime": str(int(entry["integratedTime"]) + 1)},
        entry | {"integratedTime": "1"},
        entry | {"canonicalizedBody": other_entry["canonicalizedBody"]},
        entry | {"inclusionProof": other_entry["inclusionProof"]},
        entry | {"inclusionProof": None},
        entry | {"inclusionPromise": None},
    ):
        line["verificationMaterial"]["tlogEntries"] = [altered]
        assert refusal(cli, bundle, line).startswith("log-entry-invalid")


@pytest.mark.parametrize("members", [["certificate"], ["certificate", "tlogEntries"]])
def test_a_certificate_from_another_release(cli, signed, members):
    bundle, other = signed(), line_of(signed(version="2.0.0"))
    line = line_of(bundle)
    line["verificationMaterial"] |= {member: other["verificationMaterial"][member] for member in members}
    assert refusal(cli, bundle, line).startswith("certificate-mismatch")


def test_a_changed_statement_or_certificate(cli, signed):
    bundle = signed()
    line = line_of(bundle)
    payload = base64.b64decode(line["dsseEnvelope"]["payload"]).replace(b"Notes", b"Votes")
    line["dsseEnvelope"]["payload"] = base64.b64encode(payload).decode()
    assert refusal(cli, bundle, line).startswith("bad-signature: a signature is corrupt")
    line["verificationMaterial"]["certificate"]["rawBytes"] = "AAAA"
    assert refusal(cli, bundle, line).startswith("bad-signature: a signature's certificate is corrupt")


def test_every_damaged_value_is_a_rejection(signed, sigstore):
    bundle, verifier = signed(), IdentityVerifier(AT_MAIN, GITHUB, lambda: load_root(sigstore.root))
    for pointer, _ in leaves(line_of(bundle)):
        for damage in ("AAAA", "7", [], {}):
            line = holder = line_of(bundle)
            for key in pointer[:-1]:
                holder = holder[key]
            if pointer[-1] == "keyid" or holder[pointer[-1]] == damage:
                continue
            holder[pointer[-1]] = damage
            try:
                envelope = parse_envelope(json.dumps(line).encode())
            except ValueError:
                continue
            with pytest.raises(Rejected):
                verifier.verify(envelope)


def test_a_revoked_identity(cli, signed):
    bundle = signed()
    cli("trust", "revoke", "--identity", f"{WORKFLOW}@refs/heads/old", "--issuer", GITHUB)
    cli("verify", bundle)
    cli("trust", "revoke", "--identity", f"{WORKFLOW}@*", "--issuer", GITHUB)
    assert refusal(cli, bundle).startswith("identity-revoked")


def test_two_certificates_of_one_identity_count_once(cli, signed, publisher):
    bundle, twin = signed(), signed()
    lines = [signatures_of(each).read_bytes() for each in (bundle, twin)]
    first, second = map(parse_envelope, lines)
    assert first.payload == second.payload
    assert first.certificate != second.certificate
    signatures_of(bundle).write_bytes(b"".join(lines))
    cli("trust", "add", "publisher", publisher.pub)
    set_threshold(2)
    assert refusal(cli, bundle).startswith("threshold-unmet")
    cli("verify", publisher.sign(bundle))


def test_one_workflow_at_two_tags_counts_once_under_two_patterns(cli, signed, sigstore):
    cli("trust", "add", "tags", *sigstore.trust_flags(f"{WORKFLOW}@refs/tags/*"))
    cli("trust", "add", "acme", *sigstore.trust_flags("https://github.com/acme/*"))
    bundle = signed(*sigstore.flags(f"{WORKFLOW}@refs/tags/v1"))
    cli("sign", bundle, *sigstore.flags(f"{WORKFLOW}@refs/tags/v2"))
    set_threshold(2)
    assert refusal(cli, bundle).startswith("threshold-unmet")
    cli("sign", bundle, *sigstore.flags("https://github.com/acme/audit/.github/workflows/check.yml@refs/tags/v1"))
    cli("verify", bundle)


def test_it_travels_beside_a_key_signature(cli, signed, publisher, registry, tmp_path):
    bundle = publisher.sign(signed())
    cli("trust", "add", "publisher", publisher.pub)
    set_threshold(2)
    first, second = f"{registry.host}/team/app:1.0.0", f"oci-layout:{tmp_path}/mirror:1.0.0"
    cli("push", bundle, first)
    cli("copy", first, second)
    cli("pull", second, "-o", tmp_path / "pulled")
    pulled = tmp_path / "pulled" / bundle.name
    assert sorted(signatures_of(pulled).read_bytes().split(b"\n")) == sorted(
        signatures_of(bundle).read_bytes().split(b"\n")
    )
    cli("unpack", pulled, tmp_path / "unpacked")
    for target in (first, second, pulled, tmp_path / "unpacked"):
        assert {signer["name"] for signer in cli.ok("verify", target).json["signers"]} == {"ci", "publisher"}


def test_without_the_extra_a_key_signature_still_counts(cli, signed, publisher):
    bundle, without = signed(), "sys.modules['sigstore'] = None"
    cli("trust", "add", "publisher", publisher.pub)
    refused = run_apart("verify", bundle, prelude=without)
    assert b"extra-missing" in refused.stderr
    assert b"-m pip install" in refused.stderr
    assert run_apart("verify", publisher.sign(bundle), prelude=without).returncode == 0


def test_a_release_at_a_later_tag_is_unchanged(cli, publisher, sigstore, tmp_path):
    project = publisher.project()

    def release(ref):
        flags = sigstore.flags(f"{WORKFLOW}@refs/{ref}")
        return cli.ok("release", project, "--to", f"oci-layout:{tmp_path}/r", *flags).json["status"]

    assert [release("tags/v1"), release("tags/v2"), release("heads/main")] == ["published", "unchanged", "published"]


def test_add_records_an_identity_for_the_whole_team(cli, publisher, sigstore, tmp_path, monkeypatch):
    source, project = f"oci-layout:{tmp_path}/notes", tmp_path / "project"
    project.mkdir()
    cli("release", publisher.project(), "--to", source, *sigstore.flags())
    add = ("add", source, "--tool", "claude-code", "--accept-authority", "-C", project)
    assert cli.refused(*add, *sigstore.trust_flags("https://github.com/other/*")).errors == ["identity-untrusted"]
    assert "strangers" in cli(*add, *sigstore.trust_flags("https://github.com/*"), expect=2).err
    cli(*add, *sigstore.trust_flags("https://github.com/acme/*"))
    monkeypatch.setenv("AGENTPACK_HOME", str(tmp_path / "teammate"))
    monkeypatch.setenv("AGENTPACK_CACHE", str(tmp_path / "teammate-cache"))
    cli("install", "--locked", "-C", project)


def test_a_reviewer_can_be_keyless_too(cli, signed, sigstore, tmp_path):
    reviewer = ("https://login.example.com/users/reviewer", "https://login.example.com")
    cli("trust", "add", "security", *sigstore.trust_flags(*reviewer), "--role", "approve")
    bundle = signed()
    cli("approve", bundle, *sigstore.flags(*reviewer), "--yes")
    result = cli.ok("verify", bundle).json
    assert [signer["name"] for signer in result["signers"]] == ["ci"]
    assert [signer["identity"] for signer in result["approvers"]] == [reviewer[0]]
    assert refusal(cli, signed(*sigstore.flags(*reviewer), version="2.0.0")).startswith("reviewer-only")


def test_a_pattern_for_every_customer_is_refused_and_a_stored_one_trusts_nobody(cli, publisher, sigstore):
    projects, issuer = "https://circleci.com/api/v2/projects", "https://oidc.circleci.com"
    assert "every customer" in cli("trust", "add", "ci", *sigstore.trust_flags(f"{projects}/*", issuer), expect=2).err
    cli("trust", "add", "ci", *sigstore.trust_flags(f"{projects}/ours/*", issuer))
    cli("trust", "add", "publisher", publisher.pub)
    bundle = publisher.build()
    cli("sign", bundle, *sigstore.flags(f"{projects}/ours/pipeline-definitions/1", issuer))
    cli("verify", bundle)
    user_policy_path().write_text(user_policy_path().read_text().replace("/ours/*", "/*"))
    assert "every customer" in refusal(cli, bundle)
    cli("verify", publisher.release())
    cli("trust", "remove", "ci")


def test_an_exclusive_policy_replaces_only_an_identity_that_it_cannot_match(cli, signed, sigstore, tmp_path):
    cli("trust", "add", "other", *sigstore.trust_flags("https://github.com/other/*"))
    user_policy_path().write_text(f"exclusive = true\n{user_policy_path().read_text()}")
    place = f"oci-layout:{tmp_path}/notes"
    cli("push", signed(), place)
    add = ("add", place, "--tool", "codex", "--accept-authority", "-C", tmp_path)
    cli.refused(*add, *sigstore.trust_flags("https://github.com/other/app/*"))
    assert cli.ok(*add, *sigstore.trust_flags("https://github.com/former/*")).finding("signer-unused")
