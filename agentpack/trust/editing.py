"""Edits one file of the trust policy. A change is written only if the result is a valid policy."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from agentpack.core.atomic import (
    copy_access,
    folder_lock,
    is_replaceable,
    overwrite,
    replacing,
    share_as,
    write_atomically,
)
from agentpack.core.digests import digest_of, hex_of
from agentpack.core.documents import decode
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.jsondata import JsonObject, pick
from agentpack.core.reading import is_stream, read_limited
from agentpack.core.toml_edit import set_table
from agentpack.trust.catalog_copies import joined, revocation_layers
from agentpack.trust.identity_patterns import check_issuer, check_one_customer, check_pattern
from agentpack.trust.keys import PublicKey, load_public_key
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.parties import is_revoked
from agentpack.trust.policy import user_policy_path
from agentpack.trust.policy_file import FINGERPRINT_PATTERN, POLICY_VERSION, RELEASE_PATTERN, Layer, parse_layer
from agentpack.trust.system_policy import system_layers_if_readable
from agentpack.trust.trusted_roots import public_root_path


class Entry(NamedTuple):
    """What `trust add` says of a signer. When one is added again, what is left out keeps its value."""

    name: str
    applications: Sequence[str]
    role: str | None


class Revocation(NamedTuple):
    # A name in the policy, a fingerprint or a public key.
    signer: str | None = None
    identity: str | None = None
    issuer: str | None = None
    # Each is a digest, or `id@version`.
    release: str | None = None
    approval: str | None = None


def add_key(path: Path, entry: Entry, key: PublicKey) -> Layer:
    def change(text: str, layer: Layer) -> str:
        if is_revoked(Party(key.fingerprint), layer):
            raise CheckFailed.of("key-revoked", "this key is revoked", path=str(path), hint="use a new key")
        if entry.name in layer.table("identities") or _fingerprint(layer, entry.name) not in (None, key.fingerprint):
            raise _name_taken(path, entry.name)
        return _set_signer(text, layer, "keys", entry, {"public_key": key.pem().decode()})

    return _edit(path, change)


def add_identity(path: Path, entry: Entry, pattern: str, issuer: str, root: str | None) -> Layer:
    """`root` is a trusted root as JSON. A copy is kept beside the policy, so that verifying needs nothing else."""
    _require_identity(pattern, issuer)
    identity = {"identity": pattern, "issuer": issuer}

    def change(text: str, layer: Layer) -> str:
        if is_revoked(Party.of_identity(pattern, issuer), layer):
            raise CheckFailed.of("identity-revoked", "this identity is revoked", path=str(path), hint="trust another")
        known = layer.table("identities").get(entry.name, identity)
        if entry.name in layer.table("keys") or pick(known, *identity) != identity:
            raise _name_taken(path, entry.name)
        _require_name(entry.name)
        kept = {} if root is None else {"trusted_root": _keep_root(path.resolve(), root.encode())}
        return _set_signer(text, layer, "identities", entry, identity | kept)

    return _edit(path, change)


def follow_key(path: Path, source: str, key: PublicKey) -> Layer:
    return _edit(path, lambda text, layer: _set_catalog(text, layer, source, {"public_key": key.pem().decode()}))


def follow_identity(path: Path, source: str, pattern: str, issuer: str, root: str | None) -> Layer:
    _require_identity(pattern, issuer)

    def change(text: str, layer: Layer) -> str:
        kept = {} if root is None else {"trusted_root": _keep_root(path.resolve(), root.encode())}
        return _set_catalog(text, layer, source, {"identity": pattern, "issuer": issuer} | kept)

    return _edit(path, change)


def _set_catalog(text: str, layer: Layer, source: str, signer: JsonObject) -> str:
    """What the catalog that was followed until now revokes becomes the policy's own."""
    if layer.catalog is not None and layer.catalog.source != source:
        copies = revocation_layers(user_policy_path().parent, layer.catalog)
        if revoked := joined(*(each.table("revoked") for each in (layer, *copies))):
            text = set_table(text, ("revoked",), revoked)
    return set_table(text, ("catalog",), {"source": source} | signer)


def remove_signer(path: Path, name: str) -> Layer:
    def change(text: str, layer: Layer) -> str:
        for table in ("keys", "identities"):
            if name in layer.table(table):
                return set_table(text, (table, name), None)
        raise CheckFailed.of(
            "key-unknown",
            f'there is no signer "{name}"',
            path=str(path),
            hint="see `agentpack trust list`; a signer of the system's can only be revoked",
        )

    return _edit(path, change)


def revoke(path: Path, revocation: Revocation) -> Layer:
    for release in (revocation.release, revocation.approval):
        if release is not None and not re.fullmatch(RELEASE_PATTERN, release):
            raise UsageError.of("usage", "a release is a digest, sha256:<hex>, a whole commit, or <id>@<version>")
    if revocation.identity is not None or revocation.issuer is not None:
        if not revocation.identity:
            raise UsageError.of("usage", "--issuer needs --identity")
        _require(check_issuer, revocation.issuer or "", "--issuer")

    def change(text: str, layer: Layer) -> str:
        revoked = dict(layer.table("revoked"))
        for key, item in _revoked_items(revocation, _layer_naming(revocation.signer, layer)):
            if item not in revoked.get(key, ()):
                revoked[key] = [*revoked.get(key, ()), item]
        return set_table(text, ("revoked",), revoked)

    return _edit(path, change)


def _layer_naming(name: str | None, own: Layer) -> Layer:
    """A user may revoke a signer of the system's by the name that `trust list` shows."""
    if name is None or any(signer.name == name for signer in own.signers):
        return own
    return next(
        (layer for layer in system_layers_if_readable() if any(signer.name == name for signer in layer.signers)), own
    )


def _revoked_items(revocation: Revocation, layer: Layer) -> list[tuple[str, object]]:
    """Each with the list in `[revoked]` that it goes to."""
    items: list[tuple[str, object]] = []
    signer = revocation.signer
    if signer in layer.table("identities"):
        items.append(("identities", pick(layer.table("identities")[str(signer)], "identity", "issuer")))
    elif signer and re.fullmatch(FINGERPRINT_PATTERN, signer):
        items.append(("keys", signer))
    elif signer:
        items.append(("keys", _fingerprint(layer, signer) or load_public_key(signer).fingerprint))
    if revocation.identity:
        items.append(("identities", {"identity": revocation.identity, "issuer": revocation.issuer}))
    if revocation.release:
        items.append(("releases", revocation.release))
    if revocation.approval:
        items.append(("approvals", revocation.approval))
    return items


def _set_signer(text: str, layer: Layer, table: str, entry: Entry, members: JsonObject) -> str:
    _require_name(entry.name)
    known = layer.table(table).get(entry.name, {})
    stated: JsonObject = {"applications": list(entry.applications or known.get("applications", ["*"]))}
    if entry.role is not None:
        stated["role"] = entry.role
    merged = known | stated | members
    # Without the default, agentpack 0.1.0 can still read the file.
    if merged.get("role") == "publish":
        del merged["role"]
    return set_table(text, (table, entry.name), merged)


def _keep_root(policy_file: Path, content: bytes) -> str:
    folder = policy_file.parent
    file = public_root_path(folder).with_name(f"{hex_of(digest_of(content))[:16]}.json")
    file.parent.mkdir(exist_ok=True)
    write_atomically(file, content, mode=0o644)
    share_as(policy_file, file.parent, file)
    return file.relative_to(folder).as_posix()


def _fingerprint(layer: Layer, name: str) -> str | None:
    for signer in layer.signers:
        if signer.name == name and isinstance(signer.verifier, KeyVerifier):
            return signer.verifier.key.fingerprint
    return None


def _require_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise UsageError.of("usage", "a signer's name is up to 64 letters, digits and . _ @ -")


def _require_identity(pattern: str, issuer: str) -> None:
    _require(check_pattern, pattern, "--identity")
    _require(check_issuer, issuer, "--issuer")
    _require(lambda text: check_one_customer(text, issuer), pattern, "--identity")


def _require(check: Callable[[str], None], value: str, flag: str) -> None:
    try:
        check(value)
    except ValueError as cause:
        raise UsageError.of("usage", f"{flag}: {cause}") from None


def _name_taken(path: Path, name: str) -> CheckFailed:
    hint = f"choose another name, or run `agentpack trust remove {name}` first"
    return CheckFailed.of("key-exists", f'"{name}" is already another signer', path=str(path), hint=hint)


def _edit(path: Path, change: Callable[[str, Layer], str]) -> Layer:
    if is_stream(path):
        raise UsageError.of("usage", "a policy in a pipe cannot be changed", path=str(path), hint="give its file")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with folder_lock(path.parent):
        content = read_limited(path) if path.exists() else f"version = {POLICY_VERSION}\n".encode()
        edited = change(decode(str(path), content, keep_crlf=True), parse_layer(str(path), content)).encode()
        layer = parse_layer(str(path), edited)
        if not path.exists():
            write_atomically(path, edited, mode=0o644)
        elif is_replaceable(path):
            # Under an administrator's strict umask, the system's policy would become unreadable, and refuse everything.
            with replacing(path, mode=0o600) as file:
                file.write(edited)
                copy_access(path, Path(file.name))
        else:
            overwrite(path, edited)
    return layer
