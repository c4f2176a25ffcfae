"""The words for each way in which verification says no. `verification.py` decides; this only explains."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import parse_object
from agentpack.core.text import counted
from agentpack.trust.envelope import Statement, named_application
from agentpack.trust.policy import Policy, TrustedKey

_ADD_A_KEY = "pass --key PUB, or run `agentpack trust add NAME PUB`"
_FETCH_AGAIN = "do not use it; get it again from its publisher"


class Unsigned(CheckFailed):
    """There is no signature at all: neither a damaged one nor a stranger's."""


def no_good_signature(name: str, policy: Policy, damage: Sequence[str], strangers: int) -> CheckFailed:
    if not policy.keys:
        return CheckFailed(_no_key())
    if damage:
        return CheckFailed.of("bad-signature", f"a signature is corrupt: {damage[0]}", path=name, hint=_FETCH_AGAIN)
    message = f"it has {counted(strangers, 'signature')}, but none by a trusted key"
    return CheckFailed.of("untrusted-key", message, path=name, hint=f"if you trust its publisher, {_ADD_A_KEY}")


def unsigned(name: str, policy: Policy) -> Unsigned:
    hint = "get its signature from the publisher, or pass --allow-unsigned to go on without one"
    finding = error("unsigned", "this release has no signature", path=name, hint=hint)
    if not policy.keys:
        return Unsigned(finding, _no_key())
    return Unsigned(finding)


def _no_key() -> Finding:
    return error("no-trusted-key", "no key is trusted yet, so no signature can count", hint=_ADD_A_KEY)


def revoked(policy: Policy, signers: Sequence[TrustedKey]) -> CheckFailed:
    message = f"revoked.keys: the release is signed only by {_names(signers)}, which is revoked"
    hint = "ask the publisher to sign it with their current key"
    return CheckFailed(policy.document.error("key-revoked", message, "revoked", "keys", hint=hint))


def other_release(name: str, statement: Statement) -> CheckFailed:
    message = f"the signature is for another release, {statement.application}"
    return CheckFailed.of("signature-mismatch", message, path=name, hint="get this release's own signature")


def not_the_signed_file(name: str, size: int, statement: Statement) -> CheckFailed:
    """Judges by name and size alone, because the file must not be opened."""
    file_name, signed_name = PurePath(name).name, statement.application.bundle_name
    if re.fullmatch(r".+-v?[0-9][\w.+-]*\.tar\.gz", file_name) and not file_name.endswith(signed_name):
        return other_release(name, statement)
    difference = None if statement.tarball_size is None else size - statement.tarball_size
    if difference is None:
        how = "its digest differs"
    elif difference < 0:
        how = f"it is {counted(-difference, 'byte')} shorter, so it is truncated or something was taken out"
    elif difference > 0:
        how = f"it is {counted(difference, 'byte')} longer, so something was added or replaced"
    else:
        how = "it has the same size, but some of its bytes were changed"
    message = f"this is not the file that was signed as {signed_name}: {how}"
    return CheckFailed.of("content-changed", message, path=name, hint=_FETCH_AGAIN)


def not_the_signed_record(name: str, record_bytes: bytes, statement: Statement) -> CheckFailed:
    with suppress(ValueError):
        if named_application(parse_object(record_bytes)) != statement.application:
            return other_release(name, statement)
    message = "the release record is not the one that was signed"
    return CheckFailed.of("record-mismatch", message, path=name, hint=_FETCH_AGAIN)


def out_of_scope(policy: Policy, signer: TrustedKey, app_id: str) -> Finding:
    message = f"keys.{signer.name}.applications: this key may sign {', '.join(signer.applications)}, not {app_id}"
    hint = "add the application to that list if the key should be trusted for it"
    return policy.document.error("key-out-of-scope", message, "keys", signer.name, "applications", hint=hint)


def below_threshold(policy: Policy, signers: Sequence[TrustedKey]) -> Finding:
    message = f"threshold: {policy.threshold} distinct signers are needed, but only {_names(signers)} signed"
    return policy.document.error("threshold-unmet", message, "threshold", hint="have another trusted key sign it")


def other_application(wanted: str, found: str) -> Finding:
    hint = "check the reference; if it is right, tell whoever runs the registry"
    return error("other-application", f"this is a release of {found}, not of {wanted}", hint=hint)


def moved_tag(tag: str, version: str) -> Finding:
    message = f"the tag {tag} names the signed release of version {version}, so the tag has been moved"
    return error("tag-mismatch", message, hint="tell the publisher; pull by digest or by the true version meanwhile")


def _names(signers: Sequence[TrustedKey]) -> str:
    return ", ".join(dict.fromkeys(f'"{signer.name}"' for signer in signers))
