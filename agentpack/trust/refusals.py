"""The words for each way in which verification says no. `verification.py` decides; this only explains."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

from agentpack.bundle.facts import Application
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import parse_object
from agentpack.core.text import counted
from agentpack.trust.envelope import Statement, named_application
from agentpack.trust.methods.interfaces import FETCH_AGAIN, Party, Rejected
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer, Trusted

_ADD_A_KEY = "pass --key PUB, or run `agentpack trust add NAME PUB`"
# Of several reasons why signatures do not count, the first of these is given. `None` stands for every other code.
_MOST_TELLING_FIRST = (
    "key-revoked",
    "identity-revoked",
    "signer-excluded",
    None,
    "issuer-untrusted",
    "identity-untrusted",
)
# The member of a policy's entry that each of these holds against a signature. Any other is the signature's own fault.
_MEMBERS = {"identity-untrusted": "identity", "issuer-untrusted": "issuer", "root-unknown": "trusted_root"}


class Unsigned(CheckFailed):
    """There is no signature at all: neither a damaged one nor a stranger's."""


def rank(objection: Finding) -> int:
    return _MOST_TELLING_FIRST.index(objection.code if objection.code in _MOST_TELLING_FIRST else None)


def no_publisher(
    name: str, policy: Policy, objections: Sequence[Finding], reviewers: Sequence[Trusted], strangers: int
) -> CheckFailed:
    if not objections and not reviewers and not strangers:
        return _unsigned(name, policy)
    if not policy.signers:
        return CheckFailed(_no_key())
    if objections:
        return CheckFailed(objections[0])
    if reviewers and not strangers:
        message = "only this reviewer has signed, and a reviewer is not a publisher"
        hint = "have its publisher sign it, and check that no reviewer's entry also matches the publisher"
        return CheckFailed(_at_entry(reviewers[0], "role", "reviewer-only", message, hint))
    message = f"it has {counted(strangers, 'signature')}, but none by a trusted key"
    for layer in policy.layers:
        if layer.is_exclusive:
            hint = f"only the signers in this file count; ask whoever keeps it to add the publisher of {name}"
            return CheckFailed(layer.document.error("untrusted-key", message, "exclusive", hint=hint))
    return CheckFailed.of("untrusted-key", message, path=name, hint=f"if you trust its publisher, {_ADD_A_KEY}")


def corrupt(name: str, reason: str) -> Finding:
    return error("bad-signature", f"a signature is corrupt: {reason}", path=name, hint=FETCH_AGAIN)


def rejected(name: str, entry: Trusted, rejection: Rejected) -> Finding:
    if rejection.code in _MEMBERS:
        return _at_entry(entry, _MEMBERS[rejection.code], rejection.code, rejection.message, rejection.hint)
    return error(rejection.code, rejection.message, path=name, hint=rejection.hint)


def _unsigned(name: str, policy: Policy) -> Unsigned:
    hint = "get its signature from the publisher, or pass --allow-unsigned to go on without one"
    finding = error("unsigned", "this release has no signature", path=name, hint=hint)
    if not policy.signers:
        return Unsigned(finding, _no_key())
    return Unsigned(finding)


def _no_key() -> Finding:
    return error("no-trusted-key", "no key is trusted yet, so no signature can count", hint=_ADD_A_KEY)


def signature_required(layer: Layer, *rule: str) -> Finding:
    message = f"{'.'.join(rule)}: this rule needs a signature, so --allow-unsigned does not apply"
    return layer.document.error("unsigned", message, *rule, hint="get the release's signature from its publisher")


def unsigned_source(layer: Layer, *rule: str) -> Finding:
    message = f"{'.'.join(rule)}: this rule needs a signature, and a git repository or a folder has none"
    hint = "have a trusted publisher mirror it with `agentpack release SOURCE --key KEY --to REF`, and add that release"
    return layer.document.error("unsigned", message, *rule, hint=hint)


def revoked(layer: Layer, name: str, party: Party) -> Finding:
    if party.identity is None:
        message = f'revoked.keys: the release is signed by "{name}", which is revoked'
        hint = "ask the publisher to sign it with their current key"
        return layer.document.error("key-revoked", message, "revoked", "keys", hint=hint)
    message = f"revoked.identities: the release is signed by {party}, which is revoked"
    hint = "ask the publisher to sign it with an identity that is still trusted"
    return layer.document.error("identity-revoked", message, "revoked", "identities", hint=hint)


def excluded(layer: Layer, name: str) -> Finding:
    message = f'exclusive: only the signers in this file count, and "{name}" is not one of them'
    return layer.document.error("signer-excluded", message, "exclusive", hint="ask whoever keeps this file to add it")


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
    return CheckFailed.of("content-changed", message, path=name, hint=FETCH_AGAIN)


def not_the_signed_record(name: str, record_bytes: bytes, statement: Statement) -> CheckFailed:
    with suppress(ValueError):
        if named_application(parse_object(record_bytes)) != statement.application:
            return other_release(name, statement)
    message = "the release record is not the one that was signed"
    return CheckFailed.of("record-mismatch", message, path=name, hint=FETCH_AGAIN)


def out_of_scope(entry: Trusted, app_id: str) -> Finding:
    message = f"this signer may sign {', '.join(entry.applications)}, not {app_id}"
    hint = "add the application to that list if the signer should be trusted for it"
    return _at_entry(entry, "applications", "key-out-of-scope", message, hint)


def below_threshold(layer: Layer, names: Sequence[str], objections: Sequence[Finding]) -> Finding:
    signed = ", ".join(f'"{name}"' for name in dict.fromkeys(names))
    message = f"threshold: {layer.threshold} distinct signers are needed, but only {signed} signed"
    hint = _with_objection("have another trusted publisher sign it", objections)
    return layer.document.error("threshold-unmet", message, "threshold", hint=hint)


def unapproved(layer: Layer, objections: Sequence[Finding]) -> Finding:
    whose = "a reviewer in this file" if layer.is_system else "a reviewer"
    message = f"require.approval: this release needs the approval of {whose}"
    hint: str | None = _with_objection("ask one to run `agentpack approve` on it", objections)
    if any(objection.code == "approval-revoked" for objection in objections):
        hint = None
    return layer.document.error("approval-missing", message, "require", "approval", hint=hint)


def other_approval(reviewer: Trusted, statement: Statement, application: Application) -> Finding:
    approved = str(statement.application)
    if approved == str(application):
        approved = f"other content under the same version, {approved}"
    message = f"this reviewer approved {approved}, and an approval covers exactly one release"
    return _at_entry(reviewer, "role", "approval-mismatch", message, f"ask them to approve this {application}")


def own_approval() -> Finding:
    message = "this signer is the release's publisher, so it cannot also be its reviewer"
    return error("approver-is-publisher", message, hint="approve with a reviewer's own key or identity")


def not_a_reviewer(entry: Trusted) -> Finding:
    message = "this signer is a publisher, so its signature would be no approval"
    hint = "approve with a reviewer's key, or trust this one with --role approve"
    return _at_entry(entry, "role", "approver-is-publisher", message, hint)


def unknown_reviewer() -> Finding:
    message = "your policy does not name this signer, so the approval counts only where it is trusted as a reviewer"
    return warning("reviewer-unknown", message, hint="operators run `agentpack trust add NAME PUB --role approve`")


def revoked_release(layer: Layer, name: str) -> Finding:
    message = f"revoked.releases: {name} is revoked"
    return layer.document.error("release-revoked", message, "revoked", "releases", hint="use another release")


def revoked_approval(layer: Layer, name: str) -> Finding:
    message = f"revoked.approvals: the approval of {name} is revoked"
    return layer.document.error("approval-revoked", message, "revoked", "approvals", hint="use another release")


def other_application(wanted: str, found: str) -> Finding:
    hint = "check the reference; if it is right, tell whoever runs the registry"
    return error("other-application", f"this is a release of {found}, not of {wanted}", hint=hint)


def moved_tag(tag: str, version: str) -> Finding:
    message = f"the tag {tag} names the signed release of version {version}, so the tag has been moved"
    return error("tag-mismatch", message, hint="tell the publisher; pull by digest or by the true version meanwhile")


def _at_entry(entry: Trusted, member: str, code: str, message: str, hint: str) -> Finding:
    if entry.document is None:
        return error(code, f"{entry.name}: {message}", hint=hint)
    pointer = (entry.table, entry.name, member)
    return entry.document.error(code, f"{'.'.join(pointer)}: {message}", *pointer, hint=hint)


def _with_objection(hint: str, objections: Sequence[Finding]) -> str:
    if not objections:
        return hint
    return f"{hint}; one signature does not count ({objections[0].message})"
