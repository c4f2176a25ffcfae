"""Choosing and reading a trust policy, and holding a record to its rules."""

import json
import os
from pathlib import Path

import platformdirs.windows
import pytest

from agentpack.bundle.reader import peek_record
from agentpack.bundle.record import parse_record
from agentpack.core.errors import StorageError, UsageError, disk_errors
from agentpack.core.jsondata import canonical
from agentpack.manifests.claims import stage_name
from agentpack.trust.ceilings import check_release
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.parties import is_revoked
from agentpack.trust.policy import choose_policy, user_policy_path
from agentpack.trust.policy_file import parse_layer
from tests.support.projects import APP_ID, write_files
from tests.support.publisher import Publisher
from tests.support.refusals import refusal


def key_table(name, publisher):
    return f'[keys.{name}]\napplications = ["com.*", "one"]\npublic_key = """\n{publisher.pub.read_text()}"""\n'


def test_the_users_policy_lies_in_their_settings_folder(monkeypatch):
    assert user_policy_path() == Path(os.environ["AGENTPACK_HOME"], "trust.toml")
    monkeypatch.delenv("AGENTPACK_HOME")
    assert user_policy_path() == platformdirs.user_config_path() / "agentpack/trust.toml"


def test_on_windows_that_folder_has_no_authors_name_in_it(monkeypatch):
    monkeypatch.delenv("AGENTPACK_HOME")
    monkeypatch.setattr(platformdirs, "PlatformDirs", platformdirs.windows.Windows)
    monkeypatch.setattr(platformdirs.windows, "get_win_folder", lambda _: "/settings")
    assert user_policy_path() == Path("/settings/agentpack/trust.toml")


def test_named_keys_replace_the_users_keys_and_rules_but_not_their_revocations(publisher, stranger):
    revoked = f'revoked.keys = ["{stranger.private.public.fingerprint}"]'
    write_files(user_policy_path().parent, {"trust.toml": f"threshold = 2\n{revoked}\n{key_table('a', stranger)}"})
    assert choose_policy([], None).threshold == 2
    for keys in (publisher.pub, str(publisher.pub), [publisher.pub, publisher.pub]):
        policy = choose_policy(keys, None)
        assert ([key.name for key in policy.signers], policy.threshold) == ([str(publisher.pub)], 1)
        assert is_revoked(Party(stranger.private.public.fingerprint), *policy.layers)
        assert not is_revoked(Party(publisher.private.public.fingerprint), *policy.layers)


def test_a_policy_that_is_named_or_linked_must_be_there(tmp_path):
    assert (choose_policy([], None).signers, choose_policy([], None).threshold) == ((), 1)
    choose = disk_errors()(choose_policy)
    assert refusal(choose, [], tmp_path / "absent", raises=StorageError).code == "disk-error"
    write_files(user_policy_path().parent, {"trust.toml": Path("absent")})
    assert refusal(choose, [], None, raises=StorageError).code == "disk-error"


def test_only_a_policy_that_is_named_may_be_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"threshold = 2")
    os.close(writing)
    with open(reading, "rb"):
        assert choose_policy([], f"/dev/fd/{reading}").threshold == 2
    # Reading this one would hang every command.
    os.mkfifo(write_files(user_policy_path().parent, {}) / "trust.toml")
    assert refusal(choose_policy, [], None).code == "not-a-file"


@pytest.mark.parametrize(("role", "expected"), [("publish", False), ("approve", True)])
def test_approvals_are_worth_fetching_only_with_a_reviewer(publisher, role, expected):
    write_files(user_policy_path().parent, {"trust.toml": f'{key_table("a", publisher)}role = "{role}"'})
    assert choose_policy([], None).has_reviewers is expected


@pytest.mark.parametrize("arguments", [(["a.pub"], "trust.toml"), ([], None, "com.*")])
def test_arguments_that_make_no_policy(arguments):
    assert refusal(choose_policy, *arguments, raises=UsageError).code == "usage"


def test_a_key_signs_only_its_applications(publisher):
    (key,) = parse_layer("file", f"version = 1\n{key_table('a', publisher)}".encode()).signers
    assert (key.name, key.verifier.key.fingerprint) == ("a", publisher.private.public.fingerprint)
    assert [key.may_sign(app) for app in ("com.a", "one", "COM.a", "one.more")] == [True, True, False, False]


def test_each_fault_in_a_policy_is_shown_at_its_line(publisher):
    twins = key_table("a", publisher) + key_table("b", publisher)
    for text, code, line in (
        ("\n\nversion = 2", "format-unsupported", 3),
        ('\n\nversion = "2"', "policy-invalid", 3),
        ('\n[keys.b]\napplications = ["*"]\npublic_key = "junk"', "policy-invalid", 4),
        (twins, "policy-invalid", twins.splitlines().index("[keys.b]") + 1),
    ):
        finding = refusal(parse_layer, "file", text.encode())
        assert (finding.code, finding.path, finding.line) == (code, "file", line)
    assert '"b" and "a" are one key' in refusal(parse_layer, "file", twins.encode()).message


IDENTITIES = """
[identities.a]
applications = ["*"]
identity = "a@example.com"
issuer = "https://a.example.com"
[identities.b]
applications = ["*"]
identity = "b@example.com"
issuer = "https://b.example.com"
[[revoked.identities]]
identity = "c@example.com"
issuer = "https://c.example.com"
"""


@pytest.mark.parametrize(
    ("sound", "faulty", "line", "start"),
    [
        ("b@example.com", "*", 8, "identities.b.identity: "),
        ("https://b.example.com", "*", 9, "identities.b.issuer: "),
        ("https://c.example.com", "*", 12, "revoked.identities.0.issuer: "),
        ("identities.b", "identities.twin", 6, '"twin" is the name of both'),
    ],
)
def test_an_identity_that_could_mislead_is_refused_at_its_line(publisher, sound, faulty, line, start):
    content = IDENTITIES.replace(sound, faulty) + key_table("twin", publisher)
    finding = refusal(parse_layer, "file", content.encode())
    assert (finding.code, finding.path, finding.line) == ("policy-invalid", "file", line)
    assert finding.message.startswith(start)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return json.loads(peek_record(Publisher(tmp_path_factory.mktemp("once")).build()))


def findings(record, rules, digests=()):
    policy = parse_layer("file", rules.encode())
    return list(check_release(policy, parse_record(canonical(record)), digests))


def spending(**members):
    return {"authority": {"spending": {"currency": "EUR"} | members}}


def suites(*results):
    return {"evaluations": [{"path": r, "kind": "cost", "required": False, "result": r} for r in results]}


SILENT = "the release does not state it"
MONTHLY = '{currency = "EUR", per_month = 5}'


@pytest.mark.parametrize(
    ("rule", "value", "members", "reasons"),
    [
        ("ceilings.egress", '["a.com"]', {}, [SILENT]),
        (
            "ceilings.egress",
            '["a.com"]',
            {"authority": {"network": {"egress": ["b.com", "a.com", "c.com"]}}},
            ["asks for b.com", "asks for c.com"],
        ),
        ("ceilings.capabilities", '["a"]', {}, [SILENT]),
        ("ceilings.capabilities", '["a"]', {"environment": {"capabilities": ["a", "b"]}}, ["asks for b"]),
        ("ceilings.spending", MONTHLY, {}, [SILENT]),
        ("ceilings.spending", MONTHLY, spending(currency="USD"), ["asks for USD, not EUR"]),
        ("ceilings.spending", MONTHLY, spending(perAction=1), ["states no perMonth"]),
        ("ceilings.spending", MONTHLY, spending(perMonth=5.5), ["perMonth 5.5, above 5"]),
        ("ceilings.spending", MONTHLY, spending(perMonth=5), []),
        ("ceilings.spending", '{currency = "EUR", per_action = 1}', spending(perAction=2), ["perAction 2, above 1"]),
        ("require.descriptor", '"any"', {"descriptor": None}, ["has no descriptor"]),
        ("require.descriptor", '"any"', {}, []),
        ("require.descriptor", '"bound"', {}, ["a draft"]),
        ("require.evaluations", '["cost", "security"]', suites("passed"), ["has no security evaluation"]),
        ("require.evaluations", '["cost"]', suites("failed", "passed", "not_run"), ["is failed", "is not_run"]),
        ("require.stage", '"L1"', {}, []),
        ("require.stage", '"L2"', {}, [f"is at {stage_name('L1')}, below {stage_name('L2')}"]),
    ],
)
def test_each_rule_gives_its_reasons_at_its_line(record, rule, value, members, reasons):
    table, key = rule.split(".")
    found = findings(record | members, f"\n[{table}]\n{key} = {value}")
    assert [(finding.code, finding.line) for finding in found] == [("policy-refused", 3)] * len(reasons)
    assert all(reason in finding.message for finding, reason in zip(found, reasons, strict=True))


@pytest.mark.parametrize("version", ["1.0.0", "v1.0.0"])
def test_a_revoked_release_is_shown_at_the_rules_line(record, version):
    record = record | {"application": record["application"] | {"version": version}}
    (finding,) = findings(record, f'\n[revoked]\nreleases = ["{APP_ID}@1.0.0"]')
    assert (finding.code, finding.line) == ("release-revoked", 3)
