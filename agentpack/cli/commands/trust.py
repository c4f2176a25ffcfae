"""`agentpack trust`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command, group
from agentpack.core.errors import UsageError

if TYPE_CHECKING:
    from agentpack.trust.policy import Policy

trust = group("trust", "Edit the trust policy.")
_policy_option = click.option("--policy", type=options.FILE, help="Use this policy file instead of yours.")


@command("add", trust)
@click.argument("name")
@click.argument("key", metavar="PUB")
@click.option(
    "--app", "applications", multiple=True, metavar="PATTERN", help="Only for these ids, such as 'com.example.*'."
)
@_policy_option
def add(name: str, key: str, applications: tuple[str, ...], policy: Path | None) -> Outcome:
    """Trust a public key."""
    from agentpack.trust.editing import add_key
    from agentpack.trust.keys import load_public_key

    return _shown(add_key(_path(policy), name, load_public_key(key), applications), policy)


@command("list", trust)
@_policy_option
def list_(policy: Path | None) -> Outcome:
    """Show the policy."""
    from agentpack.trust.policy import choose_policy

    return _shown(choose_policy((), policy), policy)


@command("remove", trust)
@click.argument("name")
@_policy_option
def remove(name: str, policy: Path | None) -> Outcome:
    """Stop trusting a key."""
    from agentpack.trust.editing import remove_key

    return _shown(remove_key(_path(policy), name), policy)


@command("revoke", trust)
@click.argument("key", required=False)
@click.option("--release", metavar="RELEASE", help="A digest, or ID@VERSION.")
@_policy_option
def revoke(key: str | None, release: str | None, policy: Path | None) -> Outcome:
    """Refuse a key or a release for good.

    KEY is a name in the policy, a fingerprint or a public key's file.
    """
    from agentpack.trust.editing import revoke as run

    if not key and not release:
        raise UsageError.of("usage", "give a key, or --release")
    return _shown(run(_path(policy), key, release), policy)


def _path(policy: Path | None) -> Path:
    from agentpack.trust.policy import user_policy_path

    return policy or user_policy_path()


def _shown(policy: "Policy", given: Path | None) -> Outcome:
    from agentpack.authority.changes import describe

    keys = [
        {
            "name": item.name,
            "fingerprint": item.key.fingerprint,
            "applications": list(item.applications),
            "revoked": policy.is_revoked(item.key),
            "upgrades": item.upgrades,
        }
        for item in policy.keys
    ]
    tables = {name: policy.table(name) for name in ("revoked", "ceilings", "require")}
    lines = [f"policy: {_path(given)}", f"threshold: {policy.threshold}"]
    lines += [
        f"key {key['name']}: {key['fingerprint']} "
        + ("REVOKED" if key["revoked"] else f"for {describe(key['applications'])} (upgrades: {key['upgrades']})")
        for key in keys
    ] or ["no key is trusted"]
    lines += [f"{table}.{rule}: {describe(value)}" for table, rules in tables.items() for rule, value in rules.items()]
    return Outcome(lines, {"policy": str(_path(given)), "threshold": policy.threshold, "keys": keys, **tables})
