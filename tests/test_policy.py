"""The trust policy: whose keys count, and what a release may ask for."""

import os
import shutil
from pathlib import Path

import pytest

import agentpack
from agentpack.trust.envelope import make_line, parse_envelope
from tests.support.projects import APP_ID
from tests.support.publisher import signatures_of


@pytest.fixture
def policy(cli, publisher):
    """The user's own policy, which trusts the publisher. Call it to put rules at its top."""
    cli("trust", "add", "publisher", publisher.pub)
    path = Path(os.environ["AGENTPACK_HOME"], "trust.toml")
    keys = path.read_text().partition("\n")[2]
    return lambda rules: (path.write_text(f"{rules}\n{keys}"), path)[1]


def test_adding_listing_and_removing_keep_comments(cli, publisher, stranger, policy):
    path, bundle = policy("# Ours.\n"), stranger.release()
    cli("trust", "add", "partner", stranger.pub, "--app", "com.example.*")
    assert [signer.name for signer in agentpack.verify(bundle).signers] == ["partner"]
    assert [(key["name"], key["applications"]) for key in cli.ok("trust", "list").json["keys"]] == [
        ("publisher", ["*"]),
        ("partner", ["com.example.*"]),
    ]
    assert cli.refused("trust", "add", "partner", publisher.pub).errors == ["key-exists"]
    assert cli.refused("trust", "add", "twin", publisher.pub).errors == ["policy-invalid"]
    cli("trust", "remove", "partner")
    assert cli.refused("verify", bundle).errors == ["untrusted-key"]
    assert path.read_text().startswith("# Ours.")


def test_a_key_counts_only_for_its_applications(cli, publisher, tmp_path):
    file = ("--policy", tmp_path / "team.toml")
    cli("trust", "add", "publisher", publisher.pub, "--app", "org.example.*", *file)
    assert (
        "keys.publisher.applications"
        in cli.refused("verify", publisher.release(), *file).finding("key-out-of-scope")["message"]
    )
    cli("trust", "add", "publisher", publisher.pub, "--app", APP_ID, *file)
    cli("verify", publisher.release(), *file)
    cli("verify", publisher.release(), *file, "--key", publisher.pub, expect=2)


def test_one_key_signing_twice_does_not_meet_a_threshold_of_two(cli, publisher, stranger, policy):
    policy("threshold = 2")
    cli("trust", "add", "partner", stranger.pub)
    bundle = stranger.release()
    line = signatures_of(bundle).read_bytes()
    payload = parse_envelope(line).payload
    signatures_of(bundle).write_bytes(
        line + line + make_line(stranger.private, payload) + b"\n" + make_line(stranger.private, payload + b" ")
    )
    assert cli.refused("verify", bundle).errors == ["threshold-unmet"]
    assert len(agentpack.verify(publisher.sign(bundle)).signers) == 2
    cli("trust", "add", "partner", stranger.pub, "--app", "org.other.*")
    assert cli.refused("verify", bundle).errors == ["threshold-unmet"]


def test_a_signature_of_another_release_adds_nothing(cli, publisher, stranger, policy, tmp_path):
    bundle, folder = publisher.release(), tmp_path / "installed"
    digest = agentpack.unpack(bundle, folder).digest
    cli("trust", "add", "partner", stranger.pub)
    lines = signatures_of(stranger.release(version="2.0.0")).read_bytes() + signatures_of(bundle).read_bytes()
    signatures_of(bundle).write_bytes(lines)
    shutil.copy(signatures_of(bundle), folder / ".agentpack/signatures.jsonl")
    assert {(release.digest, len(release.signers)) for release in map(agentpack.verify, (bundle, folder))} == {
        (digest, 1)
    }


def test_a_revoked_key_stays_revoked(cli, publisher, stranger, policy):
    bundle = publisher.release()
    cli("trust", "revoke", "publisher")
    assert (
        cli.refused("verify", bundle).errors
        == cli.refused("verify", bundle, "--key", publisher.pub).errors
        == ["key-revoked"]
    )
    cli("trust", "remove", "publisher")
    assert cli.refused("trust", "add", "again", publisher.pub).errors == ["key-revoked"]
    cli("trust", "add", "next", stranger.pub)
    cli("verify", stranger.sign(bundle))


@pytest.mark.parametrize("name", ["tarball", "content", "manifest", "version"])
def test_a_revoked_release_in_each_form(cli, publisher, policy, tmp_path, name):
    pushed = agentpack.push(publisher.release(), f"oci-layout:{tmp_path}/layout")
    agentpack.unpack(pushed.bundle, tmp_path / "installed")
    names = {
        "tarball": pushed.digest,
        "content": pushed.content_digest,
        "manifest": pushed.reference.partition("@")[2],
        "version": f"{APP_ID}@1.0.0",
    }
    cli("trust", "revoke", "--release", names[name])
    for target in (pushed.bundle, pushed.reference, tmp_path / "installed"):
        assert cli.refused("verify", target).errors == ["release-revoked"]
    cli("verify", publisher.release(version="1.0.1"))


def egress(*hosts):
    return {"authority": {"network": {"egress": list(hosts)}}}


def spending(**members):
    return {"authority": {"spending": {"currency": "EUR"} | members}}


def suite(runner, kind="security"):
    return {"evaluations": [{"path": "AGENTS.md", "kind": kind, "runner": runner, "requiredForRelease": False}]}


@pytest.mark.parametrize(
    ("rule", "value", "passing", "failing"),
    [
        ("ceilings.egress", '["*.a.com:443"]', egress("x.a.com:443"), [egress("x.a.com"), egress("b.com:443"), {}]),
        ("ceilings.egress", "[]", egress(), [egress("a.com"), {}]),
        (
            "ceilings.capabilities",
            '["shell"]',
            {"environment": {"capabilities": ["shell"]}},
            [{"environment": {"capabilities": ["gpu"]}}, {}],
        ),
        (
            "ceilings.spending",
            '{currency = "EUR", per_month = 20, per_action = 2}',
            spending(perMonth=20, perAction=1),
            [
                spending(perMonth=21, perAction=1),
                spending(perMonth=1, perAction=3),
                spending(perMonth=1),
                spending(currency="USD"),
                {},
            ],
        ),
        ("require.descriptor", '"any"', {}, [{"files": {"agent-descriptor.json": None}}]),
        ("require.evaluations", '["security"]', suite("true"), [suite("false"), suite("true", "cost"), {}]),
        ("require.stage", '"L1"', {}, [{"files": {"AGENTS.md": None}}]),
    ],
)
def test_each_rule_and_that_silence_fails_it(cli, publisher, policy, rule, value, passing, failing):
    def release(members):
        return publisher.sign(agentpack.build(publisher.project(**members), run_evals=True).bundle)

    path = policy(f"\n{rule} = {value}")
    cli("verify", release(passing))
    for members in failing:
        found = cli.refused("verify", release(members)).finding("policy-refused")
        assert (found["message"].partition(":")[0], found["path"], found["line"]) == (rule, str(path), 2)


def test_rules_hold_for_unsigned_releases_too(cli, publisher, policy):
    policy('require.descriptor = "bound"')
    project = publisher.project()
    assert cli.refused("verify", agentpack.build(project).bundle, "--allow-unsigned").errors == ["policy-refused"]
    cli("descriptor", "bind", project, "--key", publisher.key)
    cli("verify", agentpack.build(project).bundle, "--allow-unsigned")


@pytest.mark.parametrize(
    "rules",
    [
        "treshold = 2",
        "threshold = 0",
        "ceilings.egres = []",
        'ceilings.spending = {currency = "EUR", per_month = nan}',
        'revoked.keys = ["publisher"]',
        "[requires]",
    ],
)
def test_a_misspelt_policy_is_an_error(cli, publisher, policy, rules):
    policy(rules)
    assert cli.refused("verify", publisher.release()).finding("policy-invalid")["line"] == 1
