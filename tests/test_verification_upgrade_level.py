"""A signer's `upgrades` in the policy."""

import pytest

from agentpack.core.context import Context
from agentpack.sources.opening import open_accepted, open_verified, upgrade_level
from agentpack.sources.source import find_source
from agentpack.trust.policy import choose_policy, user_policy_path


@pytest.fixture
def trust(cli):
    def add(name, signer, level=None, app="*"):
        cli("trust", "add", name, signer.pub, "--app", app)
        if level:
            text = user_policy_path().read_text()
            user_policy_path().write_text(text.replace(f"[keys.{name}]\n", f'[keys.{name}]\nupgrades = "{level}"\n'))

    return add


def level_of(bundle, keys=()):
    with (
        find_source(bundle, Context()) as source,
        open_accepted(source, choose_policy(keys, None), allow_unsigned=True) as release,
    ):
        return upgrade_level(release)


def test_the_level_is_listed_and_survives_adding_the_key_again(cli, trust, publisher, stranger):
    trust("ours", publisher, "grants")
    trust("theirs", stranger)
    listed = cli.ok("trust", "add", "ours", publisher.pub, "--app", "com.*").json["keys"]
    assert [(key["applications"], key["upgrades"]) for key in listed] == [(["com.*"], "grants"), (["*"], "widened")]
    assert "for com.* (upgrades: grants)" in cli("trust", "list").out


def test_another_level_is_an_error(cli, trust, publisher):
    trust("ours", publisher, "never")
    assert cli.refused("trust", "list").errors == ["policy-invalid"]


def test_the_strictest_signer_that_counts_decides(cli, trust, publisher, stranger):
    trust("ours", publisher, "grants")
    bundle = publisher.release()
    assert level_of(bundle) == level_of(stranger.sign(bundle)) == "grants"
    trust("theirs", stranger, app="org.other.*")
    assert level_of(bundle) == "grants"
    trust("theirs", stranger)
    assert level_of(bundle) == "widened"
    cli("trust", "revoke", "theirs")
    assert level_of(bundle) == "grants"


def test_no_signature_and_a_named_key_get_no_leniency(trust, publisher):
    trust("ours", publisher, "grants")
    assert level_of(publisher.build()) == level_of(publisher.release(), [publisher.pub]) == "widened"


def test_each_signer_keeps_its_own_level(trust, publisher, stranger):
    trust("ours", publisher, "grants")
    trust("theirs", stranger)
    with (
        find_source(stranger.sign(publisher.release()), Context()) as source,
        open_verified(source, choose_policy([], None)) as release,
    ):
        assert [item.signer.upgrades for item in release.attestations] == ["grants", "widened"]


def test_unpack_stops_at_the_signers_level(cli, trust, publisher, tmp_path):
    folder = tmp_path / "agent"
    code = {"AGENTS.md": "Other prose.", "tools/a.py": "print(1)", "tools/b.py": "print(2)"}
    trust("ours", publisher, "grants")
    cli("unpack", publisher.release(), folder)
    assert cli.ok("unpack", publisher.release({"AGENTS.md": "Other prose."}, "1.0.1"), folder).warnings == [
        "upgrade-level"
    ]
    server = {".mcp.json": {"mcpServers": {"a": {"command": "other"}}}}
    assert cli.refused("unpack", publisher.release(code | server, "1.1.0"), folder).errors == ["authority-widened"]
    bundle = publisher.release(code, "1.1.0")
    assert cli.refused("unpack", bundle, folder, "--key", publisher.pub).errors == ["authority-widened"] * 2
    said = cli.ok("unpack", bundle, folder).finding("upgrade-level")
    assert (said["severity"], "agentpack diff" in said["hint"]) == ("warning", True)
    assert "lets 2 widening changes pass" in said["message"]
