"""A reviewer's signature opens the gate for exactly one release, and for nothing else."""

import os
import subprocess
import sys

import pytest

import agentpack
from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.sources import signing
from agentpack.sources.source import find_source
from agentpack.trust.envelope import make_line, make_payload, parse_envelope
from tests.support.policies import key_table, place_of, set_system, set_user, write_policy
from tests.support.projects import APP_ID, write_files
from tests.support.publisher import Publisher, signatures_of
from tests.support.refusals import refusal, refused
from tests.support.server import Answer

HOOK = {"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo stopping"}]}]}}}
REQUIRED = "require.approval = true"


@pytest.fixture
def reviewer(tmp_path):
    return Publisher(tmp_path / "reviewer", "reviewer")


@pytest.fixture
def signers(publisher, reviewer):
    tables = key_table("acme", publisher), key_table("security", reviewer, role="approve")
    set_user(*tables)
    return tables


@pytest.fixture
def approve(cli, reviewer, signers):
    return lambda target, *flags, expect=0: cli(
        "approve", target, "--key", reviewer.key, "--yes", *flags, expect=expect
    )


def codes(findings):
    return [finding.code for finding in findings]


def test_an_approved_upgrade_needs_no_flag(cli, publisher, approve, tmp_path):
    old, new = publisher.release(), publisher.release(HOOK, "1.1.0")
    agentpack.unpack(old, tmp_path / "out")
    assert refused(agentpack.unpack, new, tmp_path / "out")[0][0] == "authority-widened"
    shown = approve(new, "--since", old).out
    assert shown.index("echo stopping") < shown.index(f"approved {APP_ID} 1.1.0")
    release = agentpack.unpack(new, tmp_path / "out")
    assert ([signer.name for signer in release.signers], codes(release.findings)) == (["acme"], ["approved"])
    for command in (("verify", tmp_path / "out"), ("inspect", new), ("diff", old, new)):
        assert "approved by" in cli(*command).out
    assert refused(agentpack.unpack, old, tmp_path / "out")[0][0] == "downgrade"


@pytest.mark.parametrize("store", ["layout", "registry"])
def test_add_and_update_pass_once_the_registry_has_the_approval(cli, publisher, approve, tmp_path, store, request):
    place = f"oci-layout:{tmp_path}/notes" if store == "layout" else f"{request.getfixturevalue('registry').host}/notes"
    project = write_files(tmp_path / "app", {"CLAUDE.md": ""})
    add = ("add", place, "--key", publisher.pub, "-C", project)
    agentpack.push(publisher.release({"run.sh": "echo\n"}), place)
    assert set(cli.refused(*add).errors) == {"authority-widened"}
    approve(place)
    assert "already-signed" in approve(place).err
    assert cli.ok(*add).json["packages"][0]["approvedBy"] == ["security"]
    agentpack.push(publisher.release(HOOK, "1.1.0"), place)
    assert set(cli.refused("update", "-C", project).errors) == {"authority-widened"}
    approve(f"{place}:1.1.0", "--since", f"{place}:1.0.0")
    assert cli.ok("update", "-C", project).json["changed"] == ["notes"]
    assert cli("list", "-C", project).out.split()[-1] == "security"
    cli("trust", "revoke", "--approval", f"{APP_ID}@1.1.0")
    assert cli.ok("list", "-C", project).json["packages"][0]["approvedBy"] == []


def test_approving_in_a_registry_asks_to_push_and_signs_what_the_publisher_did(publisher, approve, simulated):
    def with_tokens(request, _):
        if request.path == "/token":
            return Answer(200, {"token": request.query["scope"][0].rpartition(":")[2]})
        needed = "pull" if request.method in ("GET", "HEAD") else "push"
        if needed in request.headers.get("Authorization", ""):
            return None
        return Answer(401, headers={"WWW-Authenticate": f'Bearer realm="http://{simulated.host}/token"'})

    simulated.quirk = with_tokens
    reference = agentpack.push(publisher.release(), f"{simulated.host}/notes").reference
    approve(reference)
    with find_source(reference, Context()) as source:
        first, second = (parse_envelope(line).payload for line in source.signatures())
    assert first == second


def test_a_suite_that_did_not_run_only_warns_the_reviewer(publisher, approve):
    bundle = publisher.release(
        {"suite": ""}, evaluations=[{"path": "suite", "kind": "cost", "requiredForRelease": True}]
    )
    assert approve(bundle, "--json").warnings == ["evaluation-not-run"]


def test_a_reviewers_signature_alone_verifies_nothing(reviewer, signers):
    file = set_user(*signers)
    finding = refusal(agentpack.verify, reviewer.release())
    assert (finding.code, finding.path, finding.line) == ("reviewer-only", *place_of(file, "role"))


def test_a_reviewer_does_not_count_towards_a_threshold(publisher, reviewer, signers):
    set_user("threshold = 2", *signers)
    assert refusal(agentpack.verify, reviewer.sign(publisher.release())).code == "threshold-unmet"


@pytest.mark.parametrize(("version", "words"), [("1.1.0", f"approved {APP_ID}@1.1.0"), ("1.0.0", "other content")])
def test_an_approval_of_another_release_does_not_count(publisher, reviewer, signers, version, words):
    bundle, other = publisher.release(HOOK), reviewer.release(version=version)
    with signatures_of(bundle).open("ab") as file:
        file.write(signatures_of(other).read_bytes())
    release = agentpack.verify(bundle)
    assert (release.approvers, codes(release.findings)) == ((), ["approval-mismatch"])
    assert words in release.findings[0].message.replace(f"{APP_ID} ", f"{APP_ID}@")
    set_user(REQUIRED, *signers)
    assert [code for code, _ in refused(agentpack.verify, bundle)] == ["approval-mismatch", "approval-missing"]


@pytest.mark.parametrize("other", ["record", "tarball"])
def test_an_approval_must_name_both_the_record_and_the_tarball(publisher, reviewer, signers, other):
    bundle = publisher.release()
    release, unrelated = agentpack.verify(bundle), digest_of(b"unrelated")
    signed = {
        "record": (release.record | {"models": ["another"]}, release.digest),
        "tarball": (release.record, unrelated),
    }
    with signatures_of(bundle).open("ab") as file:
        file.write(make_line(reviewer.private, make_payload(*signed[other], bundle.stat().st_size, unrelated)))
    release = agentpack.verify(bundle)
    assert release.approvers == ()
    assert [(finding.severity, finding.code) for finding in release.findings] == [("warning", "approval-mismatch")]


def test_one_approval_that_counts_silences_those_that_do_not(publisher, reviewer, stranger, signers):
    set_user(*signers, key_table("elsewhere", stranger, "org.*", role="approve"))
    release = agentpack.verify(reviewer.sign(stranger.sign(publisher.release())))
    assert ([signer.name for signer in release.approvers], codes(release.findings)) == (["security"], [])


def test_an_approval_can_be_revoked_alone_or_with_its_reviewer(cli, publisher, approve, signers):
    bundle, other = publisher.release(), publisher.release(version="1.1.0")
    file = set_user(REQUIRED, *signers)
    approve(bundle)
    approve(other)
    cli("trust", "revoke", "--approval", agentpack.verify(bundle).digest)
    assert refused(agentpack.verify, bundle) == [("approval-revoked", str(file)), ("approval-missing", str(file))]
    assert agentpack.verify(other).approvers[0].name == "security"
    cli("trust", "revoke", "security")
    assert "revoked" in refusal(agentpack.verify, other).hint


def test_ceilings_and_a_reviewers_scope_still_apply(publisher, reviewer, signers):
    bundle = reviewer.sign(publisher.release(HOOK))
    set_user('ceilings.deny = ["hook"]', *signers)
    assert refusal(agentpack.verify, bundle).code == "policy-refused"
    set_user(signers[0], key_table("security", reviewer, "org.*", role="approve"))
    release = agentpack.verify(bundle)
    assert (release.approvers, codes(release.findings)) == ((), ["key-out-of-scope"])
    assert release.findings[0].message.endswith(f"not {APP_ID}")


def test_a_users_requirement_holds_under_a_system_policy_that_has_none(publisher, signers):
    set_system(*signers)
    file = set_user(REQUIRED)
    assert refused(agentpack.verify, publisher.release()) == [("approval-missing", str(file))]


@pytest.mark.parametrize("members", [{}, {"role": "approve", "applications": "org.*"}], ids=["role", "scope"])
def test_each_system_file_decides_who_meets_its_requirement(
    publisher, reviewer, signers, tmp_path, monkeypatch, members
):
    set_system(*signers)
    file = write_policy(tmp_path / "team.toml", REQUIRED, key_table("security", reviewer, **members))
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(file))
    assert refused(agentpack.verify, reviewer.sign(publisher.release())) == [("approval-missing", str(file))]


def test_only_the_systems_reviewers_meet_its_requirement(publisher, reviewer, stranger, signers):
    file = set_system(REQUIRED, *signers)
    set_user(key_table("me", stranger, role="approve"), key_table("acme", publisher, role="approve"))
    bundle = stranger.sign(publisher.release())
    assert refused(agentpack.verify, bundle) == [("approval-missing", str(file))]
    assert [signer.name for signer in agentpack.verify(reviewer.sign(bundle), keys=[publisher.pub]).approvers] == [
        "security"
    ]


def test_approve_signs_nothing_that_it_should_not(cli, publisher, reviewer, stranger, approve, tmp_path):
    bundle, foreign = publisher.release(HOOK), stranger.release()
    before = signatures_of(bundle).read_bytes()
    agentpack.unpack(bundle, tmp_path / "out")
    unasked = cli("approve", bundle, "--key", reviewer.key, expect=1)
    assert ("echo stopping" in unasked.out, "approval-declined" in unasked.err) == (True, True)
    assert "untrusted-key" in approve(foreign, expect=1).err
    assert "baseline-unverified" in approve(bundle, "--since", foreign, expect=1).err
    assert "folder" in approve(tmp_path / "out", expect=2).err
    assert cli.refused("approve", bundle, "--key", publisher.key, "--yes").errors == ["approver-is-publisher"]
    assert signatures_of(bundle).read_bytes() == before


def test_a_tarball_that_is_swapped_during_the_review_is_not_signed(publisher, approve, monkeypatch):
    bundle, other = publisher.release(), publisher.release(HOOK)
    open_bundle = signing.open_bundle
    monkeypatch.setattr(signing, "open_bundle", lambda _, context: open_bundle(other, context))
    assert approve(bundle, "--json", expect=1).finding("content-changed")["path"] == str(bundle)


def test_the_review_covers_the_plugins_that_the_approval_lets_pass(cli, publisher, stranger, approve, tmp_path):
    plugin = agentpack.push(stranger.release(HOOK), f"oci-layout:{tmp_path}/crm").reference.partition("@")[0]
    plugins = [{"name": "crm", "source": plugin, "version": "1.0.0", "activate": ["hooks"]}]
    agentpack.push(
        publisher.release(dependencies={"plugins": plugins}),
        f"oci-layout:{tmp_path}/notes",
    )
    assert "echo stopping" in approve(f"oci-layout:{tmp_path}/notes").out
    cli("add", f"oci-layout:{tmp_path}/notes", "--tool", "codex", "-C", write_files(tmp_path / "app", {}))


@pytest.mark.parametrize(("answer", "approvals"), [(b"y\n", 1), (b"\n", 0)])
def test_on_a_terminal_approve_asks(publisher, reviewer, signers, answer, approvals):
    bundle = publisher.release(HOOK)
    terminal, other_end = os.openpty()
    command = [sys.executable, "-m", "agentpack", "approve", bundle, "--key", reviewer.key]
    process = subprocess.Popen(command, stdin=other_end, stderr=other_end, stdout=subprocess.DEVNULL)
    os.close(other_end)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(terminal, 4096)
    os.write(terminal, answer)
    assert (process.wait(60), b"echo stopping" in shown) == (1 - approvals, True)
    os.close(terminal)
    assert len(agentpack.verify(bundle).approvers) == approvals


def test_a_baseline_that_nobody_approved_hides_nothing(publisher, approve):
    old, new = publisher.release(HOOK), publisher.release(HOOK, "1.1.0")
    result = approve(new, "--since", old)
    assert ("echo stopping" in result.out.partition("NOBODY APPROVED")[2], "baseline-unapproved" in result.err) == (
        True,
        True,
    )
    approve(old)
    assert "echo stopping" not in approve(new, "--since", old).out


def test_what_the_review_cannot_show_is_named_at_its_end(publisher, approve):
    shown = approve(publisher.release({"big.sh": "echo hello there\n" * 300_000, "small.sh": "echo\n"})).out
    assert [line.split()[4] for line in shown.splitlines() if line.startswith("Not shown")] == ["big.sh"]


@pytest.mark.parametrize(
    ("rule", "members", "code", "words"),
    [
        ("", {}, "approver-is-publisher", "keys.security.role"),
        ("", {"role": "approve", "applications": "org.*"}, "key-out-of-scope", f"not {APP_ID}"),
        ('revoked.keys = ["FINGERPRINT"]', {"role": "approve"}, "key-revoked", '"security"'),
        (f'revoked.approvals = ["{APP_ID}@1.0.0"]', {"role": "approve"}, "approval-revoked", f"{APP_ID}@1.0.0"),
    ],
)
def test_an_approval_that_could_not_count_is_refused(publisher, reviewer, signers, approve, rule, members, code, words):
    rule = rule.replace("FINGERPRINT", reviewer.private.public.fingerprint)
    set_user(rule, signers[0], key_table("security", reviewer, **members))
    result = approve(publisher.release(), "--json", expect=1)
    assert (result.errors, words in result.finding(code)["message"]) == ([code], True)


def test_a_reviewer_whom_their_own_policy_does_not_name_is_told_so(publisher, signers, approve):
    set_user(signers[0])
    assert approve(publisher.release(), "--json").warnings == ["reviewer-unknown"]


def test_a_workflow_cannot_approve_itself_from_another_ref(cli, publisher, sigstore):
    workflow = "https://github.com/acme/agents/.github/workflows/release.yml@refs"
    cli("trust", "add", "ci", *sigstore.trust_flags(f"{workflow}/heads/main"))
    cli("trust", "add", "tags", *sigstore.trust_flags(f"{workflow}/tags/*"), "--role", "approve")
    bundle, at_a_tag = publisher.build(), sigstore.flags(f"{workflow}/tags/v1")
    cli("sign", bundle, *sigstore.flags(f"{workflow}/heads/main"))
    assert cli.refused("approve", bundle, *at_a_tag, "--yes").errors == ["approver-is-publisher"]
    cli("sign", bundle, *at_a_tag)
    assert agentpack.verify(bundle).approvers == ()
