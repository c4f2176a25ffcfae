"""The Agent Descriptor: what an agent does, and the agent's own signature over that."""

import base64
import binascii
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from agentpack.core.about import DESCRIPTOR_PATH
from agentpack.core.digests import digest_of
from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, has_errors
from agentpack.core.jsondata import JsonObject, canonical, dig, without_none
from agentpack.core.schema import OBJECT, STRING, TEXT, check_schema, list_of, members
from agentpack.core.tree import Tree
from agentpack.manifests.descriptor_rules import check_members

FORMAT = "agent-descriptor-v1"
_SIGNATURE_TAG = "descriptor-statement-v1"
_STRUCTURE = members(
    {"format": {"const": FORMAT}, "agent_version": TEXT, "does": TEXT},
    subject=members({"id": TEXT}, handle=STRING),
    signatures=list_of(OBJECT),
)
_REBIND = "sign it again with `agentpack descriptor bind --key KEY`"
_USER_NKEY = bytes([20 << 3])  # Spelt "U".


class Descriptor(NamedTuple):
    path: str
    digest: str
    data: JsonObject

    @property
    def state(self) -> str:
        return "bound" if "subject" in self.data else "draft"

    @property
    def is_signed(self) -> bool:
        return any(item.get("tag") == _SIGNATURE_TAG for item in self.data.get("signatures", ()))


def validate_descriptor(
    path: str, content: bytes, *, structure_only: bool = False, check_signature: bool = True
) -> tuple[Descriptor | None, list[Finding]]:
    try:
        document = read_document(path, content, "json")
    except CheckFailed as failure:
        return None, list(failure.findings)
    findings = [*document.findings, *check_schema(document, _STRUCTURE, "descriptor-invalid")]
    if check_signature and not has_errors(findings):
        findings += _check_binding(document)
    descriptor = None if has_errors(findings) else Descriptor(path, digest_of(content), document.data)
    if not structure_only and isinstance(document.data, dict):
        findings += check_members(document)
    return descriptor, findings


def load_descriptor(tree: Tree) -> Descriptor | None:
    """The descriptor of a release, if it has one. It must be sound, and its signature must hold."""
    if not tree.is_file(DESCRIPTOR_PATH):
        return None
    descriptor, findings = validate_descriptor(DESCRIPTOR_PATH, tree.read(DESCRIPTOR_PATH), structure_only=True)
    if descriptor is None:
        raise CheckFailed(*findings)
    return descriptor


def bind(descriptor: Descriptor, public_key: bytes, sign: Callable[[bytes], bytes], handle: str | None) -> JsonObject:
    """The descriptor with this Ed25519 key as its subject, signed by that key."""
    data, subject_id = descriptor.data, spell_nkey(public_key)
    if dig(data, "subject", "id") not in (None, subject_id):
        raise CheckFailed.of(
            "descriptor-subject-changed",
            "this descriptor is bound to another key, and a subject never changes",
            path=descriptor.path,
            hint="use the key that it was bound with",
        )
    bound = {**data, "subject": {**data.get("subject", {}), "id": subject_id, **without_none({"handle": handle})}}
    others = [item for item in bound.pop("signatures", ()) if item.get("tag") != _SIGNATURE_TAG]
    try:
        signature = base64.b64encode(sign(_signed_bytes(bound))).decode()
    except ValueError:
        message = "a number is too large to be signed exactly"
        raise CheckFailed.of("descriptor-invalid", message, path=descriptor.path) from None
    return bound | {"signatures": [{"tag": _SIGNATURE_TAG, "by": subject_id, "sig": signature}, *others]}


def _signed_bytes(data: JsonObject) -> bytes:
    unsigned = {name: value for name, value in data.items() if name != "signatures"}
    return f"{_SIGNATURE_TAG}\n".encode() + canonical(unsigned)


def _check_binding(document: Document) -> Iterator[Finding]:
    data = document.data
    if "subject" not in data:
        if data.get("signatures"):
            message = "a draft has no subject, so it cannot have signatures"
            yield document.error("descriptor-signature", message, "signatures", hint=_REBIND)
        return
    key = parse_nkey(data["subject"]["id"])
    if key is None:
        message = "subject.id must be an Ed25519 public key as a user NKey (U..., 56 characters)"
        hint = "remove the subject, then run `agentpack descriptor bind --key KEY`"
        yield document.error("descriptor-invalid", message, "subject", "id", hint=hint)
        return
    own = {at: item for at, item in enumerate(data.get("signatures", ())) if item.get("tag") == _SIGNATURE_TAG}
    if not own:
        yield document.warning("descriptor-unsigned", "it has a subject but no signature", "subject", hint=_REBIND)
    for index, item in own.items():
        if item.get("by") != data["subject"]["id"] or not _is_valid_signature(key, item.get("sig"), data):
            message = "this is not the subject's signature over the descriptor as it is now"
            yield document.error("descriptor-signature", message, "signatures", index, hint=_REBIND)
            return


def _is_valid_signature(key: bytes, signature: object, data: JsonObject) -> bool:

    try:
        Ed25519PublicKey.from_public_bytes(key).verify(base64.urlsafe_b64decode(f"{signature}=="), _signed_bytes(data))
    except (InvalidSignature, ValueError):
        return False
    return True


def spell_nkey(public_key: bytes) -> str:
    """An Ed25519 public key as NATS spells it: base32 of a type byte, the key and a CRC-16."""
    body = _USER_NKEY + public_key
    return base64.b32encode(body + binascii.crc_hqx(body, 0).to_bytes(2, "little")).decode()


def parse_nkey(text: str) -> bytes | None:
    try:
        key = base64.b32decode(text)[1:-2]
    except ValueError:
        return None
    return key if len(key) == 32 and spell_nkey(key) == text else None
