"""`agentpack trust`."""

import os
from pathlib import Path

import click

from agentpack.catalog.following import consult
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command, group
from agentpack.cli.policies import policy_outcome
from agentpack.core.atomic import share_as
from agentpack.core.context import Context
from agentpack.core.errors import UsageError
from agentpack.core.versions import is_version
from agentpack.packages.release_names import release_by_id
from agentpack.registry.reference import parse_reference
from agentpack.trust.editing import (
    Entry,
    Revocation,
    add_identity,
    add_key,
    follow_identity,
    follow_key,
    remove_signer,
    revoke,
)
from agentpack.trust.keys import load_public_key
from agentpack.trust.policy import Policy, choose_policy, user_policy_path
from agentpack.trust.policy_file import Layer
from agentpack.trust.system_policy import system_layers_if_readable
from agentpack.trust.trusted_roots import load_given_root, refresh_public_root

trust = group("trust", "Edit the trust policy.")
_policy_option = click.option("--policy", type=options.FILE, help="Use this policy file instead of yours.")


@command("add", trust)
@click.argument("name")
@click.argument("key", metavar="[PUB]", required=False)
@options.identity_options
@click.option(
    "--app", "applications", multiple=True, metavar="PATTERN", help="Only for these ids, such as 'com.example.*'."
)
@click.option("--role", type=click.Choice(["publish", "approve"]), help="A reviewer approves, and cannot publish.")
@_policy_option
def add_command(
    name: str,
    key: str | None,
    identity: str | None,
    issuer: str | None,
    trusted_root: Path | None,
    applications: tuple[str, ...],
    role: str | None,
    policy: Path | None,
) -> Outcome:
    """Trust a public key, or a keyless identity."""
    entry = Entry(name, applications, role)
    if key is not None and (identity, issuer, trusted_root) == (None, None, None):
        return _edited(add_key(_path(policy), entry, load_public_key(key)), policy)
    if key is not None or identity is None or issuer is None:
        raise UsageError.of("usage", "give either a public key, or both --identity and --issuer")
    root = None if trusted_root is None else load_given_root(trusted_root)
    return _edited(add_identity(_path(policy), entry, identity, issuer, root), policy)


@command("follow", trust)
@click.argument("reference", metavar="REF")
@click.option("--key", metavar="PUB", help="The public key that signs the catalog. It is trusted for nothing else.")
@options.identity_options
@_policy_option
@options.registry_options
def follow_command(
    reference: str,
    key: str | None,
    identity: str | None,
    issuer: str | None,
    trusted_root: Path | None,
    policy: Path | None,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Take package names and revocations from a catalog."""
    source = _catalog_source(reference)
    if key is not None and (identity, issuer, trusted_root) == (None, None, None):
        layer = follow_key(_path(policy), source, load_public_key(key))
    elif key is not None or identity is None or issuer is None:
        raise UsageError.of("usage", "give either --key, or both --identity and --issuer")
    else:
        root = None if trusted_root is None else load_given_root(trusted_root)
        layer = follow_identity(_path(policy), source, identity, issuer, root)
    assert layer.catalog is not None
    # At once, so that a wrong address or key shows now, and the revocations apply to the next command.
    context = Context(plain_http=plain_http, ca_file=ca_file)
    catalogs = consult(Policy((*system_layers_if_readable(), layer), catalogs=(layer.catalog,)), context, "now")
    return _edited(layer, policy)._replace(findings=catalogs.notes)


def _catalog_source(text: str) -> str:
    reference = parse_reference(text)
    if reference.digest is not None or is_version(reference.tag or ""):
        raise UsageError.of("usage", "one release of a catalog never changes", hint="leave out the version or digest")
    if reference.host is None:
        return str(reference._replace(repository=os.path.abspath(reference.repository)))
    return text


@command("list", trust)
@_policy_option
def list_command(policy: Path | None) -> Outcome:
    """Show the system's policy and yours, and where each rule comes from."""
    return policy_outcome(choose_policy((), policy), _path(policy))


@command("remove", trust)
@click.argument("name")
@_policy_option
def remove_command(name: str, policy: Path | None) -> Outcome:
    """Stop trusting a key or an identity."""
    return _edited(remove_signer(_path(policy), name), policy)


@command("revoke", trust)
@click.argument("key", required=False)
@click.option("--identity", metavar="PATTERN", help="A keyless identity, with * for any text.")
@click.option("--issuer", metavar="URL", help="That identity's issuer.")
@click.option("--release", metavar="RELEASE", help="A digest, a commit, ID@VERSION, or a package's NAME@VERSION.")
@click.option("--approval", metavar="RELEASE", help="Take back only the approval of this release.")
@_policy_option
def revoke_command(
    key: str | None,
    identity: str | None,
    issuer: str | None,
    release: str | None,
    approval: str | None,
    policy: Path | None,
) -> Outcome:
    """Refuse a signer, a release or an approval for good.

    KEY is a signer's name in the policy, a fingerprint or a public key's file.
    """

    release, approval = (None if typed is None else release_by_id(typed, Path()) for typed in (release, approval))
    revocation = Revocation(key, identity, issuer, release, approval)
    if not any(revocation):
        raise UsageError.of("usage", "give a key, --identity, --release or --approval")
    outcome = _edited(revoke(_path(policy), revocation), policy)
    next_step = "to unload what is installed, run `agentpack install --all`"
    return outcome._replace(lines=[*outcome.lines, next_step])


@command("refresh", trust)
@_policy_option
def refresh_command(policy: Path | None) -> Outcome:
    """Download the public Sigstore instance's trusted root, and keep it beside the policy."""
    file = refresh_public_root(_path(policy).resolve().parent)
    share_as(_path(policy), file.parent, file)
    return Outcome([f"refreshed {file}"], {"trustedRoot": str(file)})


def _path(policy: Path | None) -> Path:
    return policy or user_policy_path()


def _edited(layer: Layer, given: Path | None) -> Outcome:
    edited = Path(layer.document.path)
    others = [other for other in system_layers_if_readable() if Path(other.document.path).resolve() != edited]
    return policy_outcome(Policy((*others, layer)), _path(given))
