"""A tarball, a folder and a reference are opened in the same ways."""

import io
import json
from pathlib import Path

import pytest

import agentpack
from agentpack.bundle.sinks import Extractor, Spool
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import UsageError
from agentpack.sources import opening
from agentpack.sources.opening import open_accepted, open_intact, open_verified
from agentpack.sources.source import find_source
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.policy import choose_policy
from agentpack.trust.verification import Verified
from tests.support.forgery import Forgery
from tests.support.policies import set_user
from tests.support.projects import write_files
from tests.support.publisher import signatures_of
from tests.support.refusals import places, refusal, refused


def in_form(form, bundle, publisher, tmp_path):
    if form == "folder":
        agentpack.unpack(bundle, tmp_path / "installed", keys=[publisher.pub], allow_unsigned=True)
        return tmp_path / "installed"
    if form == "reference":
        return agentpack.push(bundle, f"oci-layout:{tmp_path}/layout", allow_unsigned=True).reference
    return bundle


def lines_of(bundle):
    return signatures_of(bundle).read_bytes().splitlines()


@pytest.mark.parametrize("form", ["tarball", "folder", "reference"])
@pytest.mark.parametrize("signed", [True, False])
def test_what_verifying_returns(publisher, tmp_path, form, signed):
    bundle = publisher.release() if signed else publisher.build()
    target, stages = in_form(form, bundle, publisher, tmp_path), set()
    warnings = [] if signed else [("unsigned", str(target))]
    if form == "folder":
        write_files(target, {".DS_Store": ""})
        warnings.insert(0, ("cache-files", None))
    release = agentpack.verify(
        target, keys=[publisher.pub], allow_unsigned=True, progress=lambda stage, *_: stages.add(stage)
    )
    assert (release.verified, places(release.findings)) == (signed, warnings)
    assert release.digest == (digest_of(bundle.read_bytes()) if signed or form != "folder" else None)
    assert release.bundle == (bundle if form == "tarball" else None)
    assert release.reference == (target if form == "reference" else None)
    assert release.record["application"]["version"] == "1.0.0"
    assert "Checking" in stages


@pytest.mark.parametrize("form", ["tarball", "folder", "reference"])
@pytest.mark.parametrize("signed", [True, False])
def test_the_files_go_to_the_sink(publisher, tmp_path, form, signed):
    bundle = publisher.release() if signed else publisher.build()
    trust, out = choose_policy([publisher.pub], None), write_files(tmp_path / "out", {})
    with (
        find_source(in_form(form, bundle, publisher, tmp_path), Context()) as source,
        open_accepted(source, trust, Extractor(out), allow_unsigned=True) as release,
    ):
        assert isinstance(release, Verified) == signed
        assert list(opening.signatures_of(release)) == (lines_of(bundle) if signed else [])
        contents = release.contents
        assert (contents.manifest.path, contents.descriptor.path) == ("agentapp.json", "agent-descriptor.json")
        assert digest_of(contents.lock_bytes) == contents.record.facts.lock.digest
        assert contents.lock.files["AGENTS.md"].digest == digest_of(contents.tree.read("AGENTS.md"))
    assert (out / "AGENTS.md").read_text() == "Keep the user's notes.\n"


def test_a_folder_is_read_where_it_is(publisher, tmp_path):
    spooled = io.BytesIO()
    with (
        find_source(in_form("folder", publisher.build(), publisher, tmp_path), Context()) as source,
        open_intact(source, Spool(spooled)) as release,
    ):
        assert release.contents.tree.read("AGENTS.md") == b"Keep the user's notes.\n"
    assert spooled.getvalue() == b""


def test_no_file_is_copied_out_of_a_tarball_unless_a_ceiling_needs_it(publisher):
    set_user("threshold = 1")
    with find_source(publisher.release(), Context()) as source:
        for opened in (open_intact(source), open_verified(source, choose_policy([publisher.pub], None))):
            with opened as release:
                assert refused(release.contents.tree.read, "AGENTS.md") == [("limit-exceeded", "AGENTS.md")]


@pytest.mark.parametrize("form", ["tarball", "folder"])
def test_a_report_sees_the_start_of_a_file_that_is_too_large_to_read(publisher, tmp_path, monkeypatch, form):
    target = in_form(form, publisher.build({"tool": "#!/bin/sh\n" + "echo\n" * 4000}), publisher, tmp_path)
    monkeypatch.setenv("AGENTPACK_MAX_DOCUMENT_BYTES", "10000")
    with find_source(target, Context()) as source, open_intact(source, Spool(io.BytesIO(), for_report=True)) as release:
        assert release.contents.tree.head("tool").startswith(b"#!")


def test_a_remote_registry_is_a_source(publisher, simulated):
    pushed = agentpack.push(publisher.release(), f"{simulated.host}/app")
    assert agentpack.verify(pushed.reference, keys=[publisher.pub]).digest == pushed.digest


def test_a_download_lies_in_the_scratch_folder_until_the_block_ends(publisher, tmp_path):
    bundle, scratch = publisher.build(), write_files(tmp_path / "scratch", {})
    with find_source(in_form("reference", bundle, publisher, tmp_path), Context(), scratch) as source:
        assert source.transferred == 0
        assert source.file.path.is_relative_to(scratch)
        assert source.transferred == bundle.stat().st_size
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("target", "shown"),
    [("absent", "absent"), (Path("oci-layout:x:1"), "oci-layout:x:1"), ("user:secret@absent", "[redacted]@absent")],
)
def test_a_target_that_is_not_there(tmp_path, monkeypatch, target, shown):
    monkeypatch.chdir(tmp_path)
    assert refused(agentpack.verify, target, raises=UsageError) == [("usage", shown)]


def kept_lines(bundle, publisher):
    with (
        find_source(bundle, Context()) as source,
        open_verified(source, choose_policy([publisher.pub], None)) as release,
    ):
        return list(release.signatures)


def test_a_copy_keeps_trusted_lines_first_and_then_others_about_this_release(publisher, stranger):
    bundle = publisher.sign(stranger.release())
    foreign, trusted = lines_of(bundle)
    (unrelated,) = lines_of(stranger.release(version="2.0.0"))
    signatures_of(bundle).write_bytes(b"\n".join([foreign, b"junk", unrelated, trusted, foreign]))
    assert kept_lines(bundle, publisher) == [trusted, foreign]


def test_only_so_many_lines_of_others_are_kept(publisher, stranger, monkeypatch):
    bundle = publisher.sign(stranger.release())
    foreign, trusted = lines_of(bundle)
    padded = [foreign + b" " * spaces for spaces in range(4)]
    monkeypatch.setattr("agentpack.sources.source.read_signatures", lambda _: [*padded, trusted])
    monkeypatch.setenv("AGENTPACK_MAX_SIGNATURES", "4")
    assert kept_lines(bundle, publisher) == [trusted, *padded[:3]]
    monkeypatch.setenv("AGENTPACK_MAX_SIGNATURE_BYTES", str(2 * sum(map(len, padded[:3])) + 1))
    assert kept_lines(bundle, publisher) == [trusted, *padded[:2]]
    monkeypatch.setenv("AGENTPACK_MAX_SIGNATURE_BYTES", str(2 * sum(map(len, padded[:3])) + 2))
    assert kept_lines(bundle, publisher) == [trusted, *padded[:3]]


def test_only_a_tarball_can_be_signed(publisher, tmp_path):
    assert refused(agentpack.sign, tmp_path, publisher.key, raises=UsageError) == [("usage", str(tmp_path))]


def test_signing_twice_changes_nothing(publisher):
    bundle = publisher.release()
    before = signatures_of(bundle).stat().st_ino
    assert places(agentpack.sign(bundle, publisher.key).findings) == [("already-signed", None)]
    assert signatures_of(bundle).stat().st_ino == before
    assert parse_envelope(*lines_of(bundle)).statement().tarball_size == bundle.stat().st_size


def test_signing_removes_lines_about_other_content(publisher):
    bundle = publisher.release()
    own = lines_of(bundle)
    signatures_of(bundle).write_bytes(b"\n".join(own + lines_of(publisher.release(version="2.0.0"))))
    found = places(agentpack.sign(bundle, publisher.key).findings)
    assert found == [("already-signed", None), ("signatures-removed", str(signatures_of(bundle)))]
    assert lines_of(bundle) == own


def test_signing_replaces_a_damaged_line_of_the_same_key(publisher, stranger):
    bundle = publisher.sign(stranger.release())
    foreign, own = lines_of(bundle)
    damaged = foreign.replace(stranger.private.public.hint.encode(), publisher.private.public.hint.encode())
    signatures_of(bundle).write_bytes(damaged + b"\n" + foreign)
    assert lines_of(publisher.sign(bundle)) == [foreign, own]


def test_keyless_signing_keeps_a_damaged_line_as_it_may_be_anyones(cli, publisher, sigstore):
    bundle = publisher.build()
    cli("sign", bundle, *sigstore.flags())
    damaged = json.loads(*lines_of(bundle))
    damaged["verificationMaterial"]["certificate"]["rawBytes"] = "AAAA"
    signatures_of(bundle).write_text(json.dumps(damaged))
    cli("sign", bundle, *sigstore.flags())
    assert [json.loads(line) == damaged for line in lines_of(bundle)] == [True, False]


def test_a_corrupt_line_stops_signing_and_is_shown(publisher):
    bundle = publisher.release()
    signatures_of(bundle).write_bytes(b"\n".join([*lines_of(bundle), b"{}"]))
    finding = refusal(agentpack.sign, bundle, publisher.key)
    assert (finding.code, finding.path, finding.line) == ("bad-signature", str(signatures_of(bundle)), 2)


def test_signing_vouches_for_the_required_suites(publisher):
    def with_results(*results):
        suites = [{"path": path, "kind": "cost", "requiredForRelease": path != "a"} for path in "abc"]
        forgery = Forgery(publisher.build(dict.fromkeys("abc", ""), evaluations=suites))
        for suite, result in zip(forgery.record["evaluations"], results, strict=True):
            suite["result"] = result
        return forgery.write(publisher.private)

    failed, not_run = with_results("failed", "passed", "failed"), with_results("failed", "not_run", "passed")
    assert refused(agentpack.sign, failed, publisher.key, allow_unevaluated=True) == [("evaluation-failed", "c")]
    assert refused(agentpack.sign, not_run, publisher.key) == [("evaluation-not-run", "b")]
    signed = agentpack.sign(not_run, publisher.key, allow_unevaluated=True)
    assert places(signed.findings)[0] == ("evaluation-not-run", "b")
