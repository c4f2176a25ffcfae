"""The system's policy under the user's: nothing that a user or a project does may loosen it."""

import os
import sys
from pathlib import Path

import platformdirs.windows
import pytest

import agentpack
from agentpack.trust import system_policy
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.parties import KnownParty, count_signers, is_revoked
from agentpack.trust.policy import choose_policy, user_policy_path
from agentpack.trust.policy_file import Trusted, parse_layer
from agentpack.trust.system_policy import system_policy_path as real_path
from agentpack.trust.verification import check_takes_unsigned_sources
from tests.support.policies import key_table, place_of, set_system, set_user, write_policy
from tests.support.projects import APP_ID, write_files
from tests.support.refusals import refusal, refused

HOOK = {"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo"}]}]}}}
ISSUER = "https://issuer.example.com"
IDENTITY = f'[identities.a]\nidentity = "ci@example.com"\nissuer = "{ISSUER}"\napplications = ["*"]\n'


def at(finding):
    return finding.code, finding.path, finding.line


@pytest.fixture(params=["own policy", "--policy", "--key"])
def loosely(request, tmp_path):
    """Verifies with the widest trust in this signer that a user can give."""

    def verify(bundle, signer, **options):
        table = key_table("mine", signer, upgrades="grants")
        if request.param == "--key":
            return agentpack.verify(bundle, keys=[signer.pub], **options)
        if request.param == "--policy":
            return agentpack.verify(bundle, policy=write_policy(tmp_path / "other.toml", table), **options)
        set_user("threshold = 1", "exclusive = false", "require.approval = false", table)
        return agentpack.verify(bundle, **options)

    return verify


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("threshold = 2", "threshold-unmet"),
        ("exclusive = true", "signer-excluded"),
        ('revoked.keys = ["FINGERPRINT"]', "key-revoked"),
        (f'revoked.releases = ["{APP_ID}@1.0.0"]', "release-revoked"),
        ('ceilings.deny = ["hook"]', "policy-refused"),
        ('require.stage = "L3"', "policy-refused"),
        ("require.approval = true", "approval-missing"),
    ],
)
def test_no_user_loosens_a_rule(publisher, loosely, rule, code):
    bundle = publisher.release(HOOK)
    assert loosely(bundle, publisher).verified
    file = set_system("# Ours.", rule.replace("FINGERPRINT", publisher.private.public.fingerprint))
    assert at(refusal(loosely, bundle, publisher)) == (code, str(file), 2)


def test_no_user_widens_a_signers_scope_or_makes_a_reviewer_a_publisher(publisher, loosely):
    bundle = publisher.release()
    file = set_system(key_table("acme", publisher, "com.acme.*"))
    assert at(refusal(loosely, bundle, publisher)) == ("key-out-of-scope", *place_of(file, "applications"))
    set_system(key_table("acme", publisher, role="approve"))
    assert at(refusal(loosely, bundle, publisher)) == ("reviewer-only", *place_of(file, "role"))


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("threshold = 1", "unsigned"),
        ("exclusive = true", "unsigned"),
        ("require.approval = true", "unsigned"),
        ('ceilings.deny = ["hook"]', "policy-refused"),
    ],
)
def test_allow_unsigned_loosens_none_either(publisher, rule, code):
    bundle = publisher.build(HOOK)
    set_user("threshold = 2", "exclusive = true")
    set_system(key_table("acme", publisher))
    assert not agentpack.verify(bundle, allow_unsigned=True).verified
    file = set_system("", rule)
    assert at(refusal(agentpack.verify, bundle, allow_unsigned=True)) == (code, str(file), 2)


def test_a_users_own_need_for_approval_outranks_allow_unsigned(publisher):
    file = set_user("[require]", "approval = true")
    assert at(refusal(agentpack.verify, publisher.build(), allow_unsigned=True)) == ("unsigned", str(file), 2)


@pytest.mark.parametrize("set_policy", [set_user, set_system])
@pytest.mark.parametrize("rule", ["exclusive = true", "threshold = 2", "require.approval = true"])
def test_a_rule_about_signers_in_any_layer_refuses_an_unsigned_source(set_policy, rule):
    set_policy("exclusive = false", "threshold = 1", "require.approval = false")
    check_takes_unsigned_sources(choose_policy((), None))
    file = set_policy("", rule)
    assert at(refusal(check_takes_unsigned_sources, choose_policy((), None))) == ("unsigned", str(file), 2)


def test_a_named_key_stays_revoked_by_the_users_policy(publisher):
    file = set_user("", f'revoked.keys = ["{publisher.private.public.fingerprint}"]')
    finding = refusal(agentpack.verify, publisher.release(), keys=[publisher.pub])
    assert at(finding) == ("key-revoked", str(file), 2)
    assert f'signed by "{publisher.pub}"' in finding.message


def test_setting_every_ceiling_on_grants_switches_none_off(publisher):
    file = set_system("[ceilings]", 'egress = ["a.com"]', 'mcp_servers = ["https://a.com/*"]', 'deny = ["hook"]')
    bundle = publisher.release(HOOK, authority={"network": {"egress": ["a.com"]}})
    assert at(refusal(agentpack.verify, bundle, keys=[publisher.pub])) == ("policy-refused", str(file), 4)


def test_signers_join_but_a_named_key_stands_alone(publisher, stranger):
    set_system(key_table("acme", publisher))
    set_user(key_table("mine", stranger))
    bundle = publisher.release()
    assert [signer.name for signer in agentpack.verify(bundle).signers] == ["acme"]
    assert agentpack.verify(stranger.release()).verified
    assert refused(agentpack.verify, bundle, keys=[stranger.pub]) == [("untrusted-key", str(bundle))]


def test_a_key_in_two_layers_counts_once(publisher, stranger):
    set_system("threshold = 2", key_table("acme", publisher))
    set_user(key_table("again", publisher), key_table("mine", stranger))
    bundle = publisher.release()
    assert refusal(agentpack.verify, bundle).code == "threshold-unmet"
    assert len(agentpack.verify(stranger.sign(bundle)).signers) == 2


def test_an_exclusive_policy_answers_for_a_stranger(publisher, stranger):
    file = set_system("exclusive = true", key_table("acme", publisher))
    assert agentpack.verify(publisher.release(), keys=[publisher.pub]).verified
    assert at(refusal(agentpack.verify, stranger.release())) == ("untrusted-key", str(file), 1)


def test_the_variable_adds_files_and_never_replaces_the_machines(publisher, stranger, tmp_path, monkeypatch):
    own = set_system("exclusive = true", key_table("acme", publisher))
    first = write_policy(tmp_path / "a.toml", key_table("mine", stranger))
    second = write_policy(tmp_path / "b.toml", 'ceilings.deny = ["hook"]')
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", os.pathsep.join([str(first), "", str(second)]))
    finding = refusal(agentpack.verify, stranger.release())
    assert (finding.code, finding.path, '"mine" is not' in finding.message) == ("signer-excluded", str(own), True)
    assert refused(agentpack.verify, publisher.release(HOOK)) == [("policy-refused", str(second))]


def test_a_file_that_the_variable_adds_cannot_widen_a_signers_scope(publisher, tmp_path, monkeypatch):
    own = set_system(key_table("acme", publisher, "org.*"))
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(write_policy(tmp_path / "a.toml", key_table("wide", publisher))))
    assert refused(agentpack.verify, publisher.release()) == [("key-out-of-scope", str(own))]


def test_a_project_cannot_bring_its_own_key_past_an_exclusive_policy(publisher, tmp_path):
    reference = agentpack.push(publisher.release(), f"oci-layout:{tmp_path}/notes").reference
    file = set_system("exclusive = true")
    options = {"project": write_files(tmp_path / "app", {}), "tools": ["codex"], "accept_authority": True}
    assert refused(agentpack.add, reference, key=publisher.pub, **options) == [("signer-excluded", str(file))]


@pytest.mark.parametrize(
    "files",
    [
        {"etc/trust.toml": "threshold = "},
        {"etc/trust.toml": "treshold = 2"},
        {"etc/trust.toml": b"\xff\x01"},
        {"etc/trust.toml": Path("absent")},
        {"etc/trust.toml/file": ""},
        {"etc": Path("absent")},
        {"etc": "a file"},
        {"etc/trust.toml": f'{IDENTITY}trusted_root = "absent.json"'},
    ],
)
def test_a_system_policy_that_cannot_be_read_refuses_everything(publisher, files):
    bundle, file = publisher.release(), system_policy.system_policy_path()
    write_files(file.parents[1], files)
    found = refused(agentpack.verify, bundle, keys=[publisher.pub], allow_unsigned=True)
    assert found[-1] == ("system-policy-unreadable", str(file))


def test_so_does_one_that_is_named_and_missing(publisher, monkeypatch):
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", "absent.toml")
    found = refused(agentpack.verify, publisher.release(), keys=[publisher.pub])
    assert found == [("disk-error", "absent.toml"), ("system-policy-unreadable", "absent.toml")]


@pytest.mark.parametrize(
    ("platform", "folder"), [("linux", "/etc"), ("darwin", "/Library/Application Support"), ("win32", "/ProgramData")]
)
def test_where_the_system_policy_lies(monkeypatch, platform, folder):
    monkeypatch.setattr(platformdirs.windows, "get_win_folder_via_ctypes", {"CSIDL_COMMON_APPDATA": "/ProgramData"}.get)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = real_path()
    assert found == Path(folder, "agentpack/trust.toml")


def test_the_strictest_upgrade_level_holds(publisher, tmp_path):
    old, new = publisher.release(), publisher.release({"skills/a/run.sh": "echo\n", "skills/a/SKILL.md": "A."}, "1.1.0")
    set_system(key_table("acme", publisher))
    set_user(key_table("mine", publisher, upgrades="grants"))
    agentpack.unpack(old, tmp_path / "out")
    assert {code for code, _ in refused(agentpack.unpack, new, tmp_path / "out")} == {"authority-widened"}
    set_system(key_table("acme", publisher, upgrades="grants"))
    assert agentpack.unpack(new, tmp_path / "out").verified


def test_trust_list_says_where_each_rule_comes_from(cli, publisher, stranger):
    system = set_system("exclusive = true", 'ceilings.deny = ["hook"]', key_table("acme", publisher, role="approve"))
    user = set_user("threshold = 2", 'ceilings.deny = ["monitor"]', key_table("mine", stranger))
    text, data = cli("trust", "list").out, cli.ok("trust", "list").json
    assert f"ceilings.deny: hook  [{system}:2]" in text
    assert f"ceilings.deny: monitor  [{user}:2]" in text
    assert f"IGNORED, as another file decides  [{user}:3]" in text
    assert (data["threshold"], data["systemPolicies"]) == (2, [str(system)])
    assert [(key["name"], key["role"], key["file"]) for key in data["keys"]] == [
        ("acme", "approve", str(system)),
        ("mine", "publish", str(user)),
    ]


@pytest.mark.parametrize(
    ("entries_of_each_party", "count"), [(["a", "a"], 1), (["ab"], 1), (["ab", "a"], 2), (["ab", "ab", "ab"], 2)]
)
def test_each_party_and_each_entry_counts_once(entries_of_each_party, count):
    entries = {name: Trusted(name, None) for name in "ab"}
    parties = [
        KnownParty(Party(str(number)), tuple(entries[name] for name in names), ())
        for number, names in enumerate(entries_of_each_party)
    ]
    assert count_signers(parties) == count


@pytest.mark.parametrize(("others", "count"), [([], 1), ([("audit.yml", "a")], 2), ([("audit.yml", "b")], 2)])
def test_a_workflow_counts_once_under_the_entry_of_any_of_its_tags(others, count):
    entries = {name: Trusted(name, None) for name in "ab"}
    signers = [("release.yml@refs/tags/v1", "a"), ("release.yml@refs/tags/v2", "b"), *others]
    parties = [KnownParty(Party.of_identity(identity, ISSUER), (entries[name],), ()) for identity, name in signers]
    assert count_signers(parties) == count


def test_a_revoked_identity_is_matched_loosely():
    layer = parse_layer("f", f'revoked.identities = [{{identity = "CI[1]*", issuer = "{ISSUER}/"}}]'.encode())
    parties = [("ci[1]@example.com", ISSUER), ("ci1@example.com", ISSUER), ("ci[1]@example.com", "https://example.org")]
    assert [is_revoked(Party.of_identity(*party), layer) for party in parties] == [True, False, False]
    assert is_revoked(Party.of_identity("ci[1]@example.com", f"{ISSUER}/"), layer)


def test_an_identity_with_no_root_of_its_own_has_the_public_one():
    file = set_system(IDENTITY)
    ((signer,),) = (layer.signers for layer in system_policy.read_system_layers())
    assert "fulcio.sigstore.dev" in signer.verifier.root()
    assert not (file.parent / "trusted-roots").exists()


def test_an_edit_leaves_a_policy_as_readable_as_it_was(cli, publisher, sigstore):
    file = set_system("")
    file.chmod(0o644)
    umask = os.umask(0o077)
    try:
        cli("trust", "add", "ci", *sigstore.trust_flags(), "--policy", file)
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o777 for path in sorted(file.parent.rglob("*"))] == [0o644, 0o755, 0o644]


def test_the_trust_commands_know_the_systems_signers(cli, publisher):
    file = set_system(key_table("acme", publisher))
    assert "IGNORED" in cli("trust", "add", "again", publisher.pub, "--role", "approve").out
    cli("trust", "revoke", "acme")
    assert refusal(agentpack.verify, publisher.release()).code == "key-revoked"
    file.write_text("broken")
    cli("trust", "remove", "again")


def test_a_release_is_revoked_with_or_without_a_v(publisher):
    set_system(f'revoked.releases = ["{APP_ID}@v1.0.0"]')
    assert refusal(agentpack.verify, publisher.release(), keys=[publisher.pub]).code == "release-revoked"


def test_a_projects_key_is_said_to_be_unused_under_a_threshold(publisher, stranger, tmp_path):
    set_system("threshold = 2", key_table("a", publisher), key_table("b", stranger))
    reference = agentpack.push(stranger.sign(publisher.release()), f"oci-layout:{tmp_path}/notes").reference
    options = {"project": write_files(tmp_path / "app", {}), "tools": ["codex"], "accept_authority": True}
    assert "signer-unused" in [
        finding.code for finding in agentpack.add(reference, key=publisher.pub, **options).findings
    ]


@pytest.mark.parametrize("retire", ["remove", "revoke"])
def test_a_project_follows_a_rotation_under_an_exclusive_policy(cli, publisher, stranger, tmp_path, retire):
    place, project = f"oci-layout:{tmp_path}/notes", ("-C", write_files(tmp_path / "app", {}))
    cli("trust", "add", "old", publisher.pub)
    cli("trust", "add", "new", stranger.pub)
    user_policy_path().write_text(f"exclusive = true\n{user_policy_path().read_text()}")
    bundle = publisher.release()
    agentpack.push(bundle, place)
    cli("add", place, "--key", publisher.pub, "--tool", "codex", "--accept-authority", *project)
    agentpack.push(stranger.sign(bundle), place)
    agentpack.push(stranger.release(version="1.1.0"), place)
    update = ("update", "--accept-authority", *project)
    # While the policy trusts the project's key, that stays the only publisher.
    assert cli.refused(*update).errors == ["untrusted-key"]

    cli("trust", retire, "old")
    assert cli.ok("install", *project).finding("signer-unused")
    cli(*update)
    assert "1.1.0" in cli("list", *project).out
    agentpack.push(publisher.release(version="1.2.0"), place)
    cli(*update, expect=None)
    assert "1.1.0" in cli("list", *project).out


def test_a_project_keeps_its_key_under_a_policy_that_is_not_exclusive(cli, publisher, stranger, tmp_path):
    cli("trust", "add", "new", stranger.pub)
    reference = agentpack.push(stranger.release(), f"oci-layout:{tmp_path}/notes").reference
    add = ("add", reference, "--tool", "codex", "--accept-authority", "-C", write_files(tmp_path / "app", {}))
    assert cli.refused(*add, "--key", publisher.pub).errors == ["untrusted-key"]
