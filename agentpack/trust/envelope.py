"""One signature: a Sigstore bundle v0.3, around a DSSE envelope, around an in-toto Statement."""

import base64
from typing import NamedTuple

from agentpack.bundle.facts import Application
from agentpack.core.digests import hex_of, is_digest
from agentpack.core.jsondata import JsonObject, as_list, canonical, dig, parse_object
from agentpack.trust.keys import PublicKey, SigningKey

BUNDLE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "urn:agentpack:release:v1"

_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
# cosign still writes the older name over the same structure.
_STATEMENT_TYPES = (_STATEMENT_TYPE, "https://in-toto.io/Statement/v0.1")


class Statement(NamedTuple):
    # The tarball's digest, then its OCI manifest's.
    subjects: tuple[str, ...]
    # The record, in canonical form.
    predicate: bytes
    # Its id and version only.
    application: Application
    tarball_size: int | None


class Envelope(NamedTuple):
    """Nothing in it is to be believed until a `Verifier` says so."""

    hint: str
    payload_type: str
    payload: bytes
    signature: bytes
    # In DER, for a keyless signature.
    certificate: bytes | None
    line: bytes

    @property
    def signed_bytes(self) -> bytes:
        return _signed_bytes(self.payload_type, self.payload)

    def is_signed_by(self, key: PublicKey) -> bool:
        return key.verify(self.signature, self.signed_bytes)

    def statement(self) -> Statement:
        """Raises `ValueError` unless the payload is a statement about an agentpack release."""
        if self.payload_type != PAYLOAD_TYPE:
            raise ValueError("its payload type is not in-toto")
        data = parse_object(self.payload)
        if data.get("_type") not in _STATEMENT_TYPES or data.get("predicateType") != PREDICATE_TYPE:
            raise ValueError(f"its predicate type is not {PREDICATE_TYPE}")
        subjects = as_list(data.get("subject"))
        digests = tuple(f"sha256:{dig(subject, 'digest', 'sha256')}" for subject in subjects)
        if not digests or not all(map(is_digest, digests)):
            raise ValueError("it names no release")
        size = dig(subjects[0], "annotations", "size")
        if not isinstance(size, int):
            size = None
        application = named_application(data.get("predicate"))
        return Statement(digests, canonical(data["predicate"]), application, size)


def named_application(record: object) -> Application:
    """The id and version in a record that has not been parsed. Raises `ValueError` if it has none."""
    app_id, version = dig(record, "application", "id"), dig(record, "application", "version")
    if not isinstance(app_id, str) or not isinstance(version, str):
        raise ValueError("it names no release")
    return Application(app_id, version)


def parse_envelope(line: bytes) -> Envelope:
    """Raises `ValueError` with the reason."""
    bundle = parse_object(line)
    envelope, media_type = bundle.get("dsseEnvelope"), bundle.get("mediaType")
    signatures = as_list(dig(envelope, "signatures"))
    if media_type not in (BUNDLE_TYPE, "application/vnd.dev.sigstore.bundle+json;version=0.3") or len(signatures) != 1:
        raise ValueError("it is not a Sigstore bundle v0.3 with one DSSE signature")
    certificate = dig(bundle, "verificationMaterial", "certificate", "rawBytes")
    return Envelope(
        str(dig(bundle, "verificationMaterial", "publicKey", "hint")),
        str(dig(envelope, "payloadType")),
        _from_base64(dig(envelope, "payload")),
        _from_base64(dig(signatures[0], "sig")),
        None if certificate is None else _from_base64(certificate),
        line,
    )


def claimed_statement(line: bytes) -> Statement | None:
    """What a line says, whoever signed it. For housekeeping only, never for trust."""
    try:
        return parse_envelope(line).statement()
    except ValueError:
        return None


def make_payload(record: JsonObject, tarball_digest: str, tarball_size: int, manifest_digest: str) -> bytes:
    tarball = {"name": named_application(record).bundle_name, "digest": {"sha256": hex_of(tarball_digest)}}
    return canonical(
        {
            "_type": _STATEMENT_TYPE,
            # The size lets a verifier tell a cut-off download from a changed one without opening it.
            "subject": [
                tarball | {"annotations": {"size": tarball_size}},
                {"name": "oci-manifest", "digest": {"sha256": hex_of(manifest_digest)}},
            ],
            "predicateType": PREDICATE_TYPE,
            "predicate": record,
        }
    )


def make_line(key: SigningKey, payload: bytes, payload_type: str = PAYLOAD_TYPE) -> bytes:
    envelope = {
        "payloadType": payload_type,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"sig": base64.b64encode(key.sign(_signed_bytes(payload_type, payload))).decode()}],
    }
    material = {"publicKey": {"hint": key.public.hint}}
    return canonical({"mediaType": BUNDLE_TYPE, "verificationMaterial": material, "dsseEnvelope": envelope})


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode(errors="replace")
    return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)


def _from_base64(text: object) -> bytes:
    data = base64.b64decode(text) if isinstance(text, str) else b""
    # Spare bits and stray characters would let two different lines carry one signature.
    if not data or base64.b64encode(data).decode() != text:
        raise ValueError("its base64 is damaged")
    return data
