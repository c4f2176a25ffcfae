"""One signature line: what is written, and what is accepted."""

import base64
import json

import pytest

from agentpack.core.digests import digest_of, hex_of
from agentpack.core.jsondata import canonical
from agentpack.trust.envelope import claimed_statement, make_line, make_payload, parse_envelope
from agentpack.trust.private_keys import PrivateKey
from tests.support.mutations import REMOVE, changed

KEY = PrivateKey.generate("ed25519")
RECORD = {"application": {"id": "app", "version": "1.0.0"}, "more": 1}
TARBALL, MANIFEST = digest_of(b"tarball"), digest_of(b"manifest")
STATEMENT = {
    "_type": "https://in-toto.io/Statement/v1",
    "predicateType": "urn:agentpack:release:v1",
    "predicate": RECORD,
    "subject": [
        {"name": "app-1.0.0.tar.gz", "digest": {"sha256": hex_of(TARBALL)}, "annotations": {"size": 7}},
        {"name": "oci-manifest", "digest": {"sha256": hex_of(MANIFEST)}},
    ],
}


def statement_of(**members):
    return parse_envelope(make_line(KEY, canonical(STATEMENT | members))).statement()


def test_a_line_is_a_sigstore_bundle_around_a_dsse_envelope():
    signature = base64.b64encode(KEY.sign(b"DSSEv1 28 application/vnd.in-toto+json 3 abc")).decode()
    assert json.loads(make_line(KEY, b"abc")) == {
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {"publicKey": {"hint": KEY.public.hint}},
        "dsseEnvelope": {
            "payloadType": "application/vnd.in-toto+json",
            "payload": "YWJj",
            "signatures": [{"sig": signature}],
        },
    }
    envelope = parse_envelope(make_line(KEY, b"abc"))
    assert (envelope.hint, envelope.payload) == (KEY.public.hint, b"abc")
    assert envelope.is_signed_by(KEY.public)
    assert not envelope.is_signed_by(PrivateKey.generate("ed25519").public)


def test_a_payload_is_an_in_toto_statement():
    assert make_payload(RECORD, TARBALL, 7, MANIFEST) == canonical(STATEMENT)
    statement = claimed_statement(make_line(KEY, canonical(STATEMENT)))
    assert (statement.subjects, statement.predicate) == ((TARBALL, MANIFEST), canonical(RECORD))
    assert (str(statement.application), statement.tarball_size) == ("app 1.0.0", 7)
    assert claimed_statement(b"junk") is None


def test_what_cosign_writes_is_read():
    subject = {"digest": {"sha256": hex_of(TARBALL)}, "annotations": {"size": "7"}}
    assert statement_of(_type="https://in-toto.io/Statement/v0.1", subject=[subject]).tarball_size is None
    line = json.loads(make_line(KEY, b"abc")) | {"mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.3"}
    assert parse_envelope(canonical(line)).is_signed_by(KEY.public)


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"_type": "other"}, "predicate type"),
        ({"predicateType": "other"}, "predicate type"),
        ({"subject": []}, "no release"),
        ({"subject": [*STATEMENT["subject"], {"digest": {"sha256": "short"}}]}, "no release"),
        ({"predicate": {"application": {"id": "app"}}}, "no release"),
        ({"predicate": {"application": {"version": "1"}}}, "no release"),
    ],
)
def test_a_statement_about_something_else(members, reason):
    with pytest.raises(ValueError, match=reason):
        statement_of(**members)


def test_the_payload_type_is_signed_and_must_be_in_toto():
    with pytest.raises(ValueError, match="payload type"):
        parse_envelope(make_line(KEY, canonical(STATEMENT), "text/plain")).statement()
    line = changed(json.loads(make_line(KEY, b"abc")), "dsseEnvelope.payloadType", "\ud800")
    assert not parse_envelope(json.dumps(line).encode()).is_signed_by(KEY.public)


@pytest.mark.parametrize(
    ("member", "value", "reason"),
    [
        ("mediaType", "other", "Sigstore"),
        ("dsseEnvelope.signatures", [], "Sigstore"),
        ("dsseEnvelope.signatures", [{"sig": "YQ=="}] * 2, "Sigstore"),
        *(("dsseEnvelope.payload", text, "base64") for text in (REMOVE, 1, "", "YR==", "YQ==\n")),
    ],
)
def test_a_damaged_line(member, value, reason):
    with pytest.raises(ValueError, match=reason):
        parse_envelope(canonical(changed(json.loads(make_line(KEY, b"abc")), member, value)))
