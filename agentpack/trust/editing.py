"""Edits a trust policy file. A change is written only if the result is a valid policy."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from agentpack.core.atomic import folder_lock, write_atomically
from agentpack.core.documents import decode
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.reading import read_limited
from agentpack.core.toml_edit import set_table
from agentpack.trust.keys import PublicKey, load_public_key
from agentpack.trust.policy import FINGERPRINT_PATTERN, POLICY_VERSION, RELEASE_PATTERN, Policy, parse_policy


def add_key(path: Path, name: str, key: PublicKey, applications: Sequence[str]) -> Policy:
    """Adding a key again under its own name changes which applications it may sign, and nothing else."""

    def change(text: str, policy: Policy) -> str:
        if policy.is_revoked(key):
            raise CheckFailed.of("key-revoked", "this key is revoked", path=str(path), hint="use a new key")
        known = next((trusted for trusted in policy.keys if trusted.name == name), None)
        if known and known.key.fingerprint != key.fingerprint:
            hint = f"choose another name, or run `agentpack trust remove {name}` first"
            raise CheckFailed.of("key-exists", f'"{name}" is already another key', path=str(path), hint=hint)
        scope = list(applications or (known.applications if known else ["*"]))
        table = policy.table("keys").get(name, {}) | {"applications": scope, "public_key": key.pem().decode()}
        return set_table(text, ("keys", name), table)

    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise UsageError.of("usage", "a key's name is up to 64 letters, digits and . _ @ -")
    return _edit(path, change)


def remove_key(path: Path, name: str) -> Policy:
    def change(text: str, policy: Policy) -> str:
        if name not in policy.table("keys"):
            raise CheckFailed.of("key-unknown", f'there is no key "{name}"', hint="see `agentpack trust list`")
        return set_table(text, ("keys", name), None)

    return _edit(path, change)


def revoke(path: Path, key: str | None, release: str | None) -> Policy:
    """`key` is a name in the policy, a fingerprint or a public key; `release` is a digest or `id@version`."""

    def change(text: str, policy: Policy) -> str:
        revoked = dict(policy.table("revoked"))
        if key:
            revoked["keys"] = list(dict.fromkeys([*revoked.get("keys", ()), _fingerprint(policy, key)]))
        if release:
            revoked["releases"] = list(dict.fromkeys([*revoked.get("releases", ()), release]))
        return set_table(text, ("revoked",), revoked)

    if release is not None and not re.fullmatch(RELEASE_PATTERN, release):
        raise UsageError.of("usage", "a release is a digest, sha256:<hex>, or <id>@<version>")
    return _edit(path, change)


def _fingerprint(policy: Policy, key: str) -> str:
    if re.fullmatch(FINGERPRINT_PATTERN, key):
        return key
    for trusted in policy.keys:
        if trusted.name == key:
            return trusted.key.fingerprint
    return load_public_key(key).fingerprint


def _edit(path: Path, change: Callable[[str, Policy], str]) -> Policy:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with folder_lock(path.parent):
        content = read_limited(path) if path.exists() else f"version = {POLICY_VERSION}\n".encode()
        edited = change(decode(str(path), content, keep_crlf=True), parse_policy(str(path), content)).encode()
        policy = parse_policy(str(path), edited)
        write_atomically(path, edited, mode=path.stat().st_mode & 0o777 if path.exists() else 0o644)
    return policy
