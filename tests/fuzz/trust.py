"""Targets for the trust policy, its patterns, certificates and key URIs."""

import base64
import json
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

import agentpack
from agentpack.trust.certificates import read_claims
from agentpack.trust.envelope import parse_envelope
from agentpack.trust.identity_patterns import check_issuer, check_pattern, matches
from agentpack.trust.methods import pkcs11_uri, service_uris
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.methods.interfaces import Rejected
from agentpack.trust.policy_file import parse_layer
from agentpack.trust.server_patterns import ServerPatterns
from agentpack.trust.trusted_roots import read_public_root
from agentpack.trust.url_patterns import parse_url
from tests.fuzz.seeds import GOLDEN, Targets, files

_WORKFLOW = "https://github.com/acme/agents/.github/workflows/release.yml@refs/tags/v1"
_ISSUER = "https://issuer.example.com"
_POLICY = f"""version = 1
threshold = 2
identities.ci = {{identity = "{_WORKFLOW}*", issuer = "{_ISSUER}", applications = ["*"], role = "approve"}}
revoked = {{identities = [{{identity = "*@example.com", issuer = "{_ISSUER}"}}], releases = ["a@1"]}}
ceilings = {{egress = ["*.example.com:443"], deny = ["hook"], mcp_servers = ["https://*.example.com/*", "npx -y @a/*"]}}
require = {{approval = true, descriptor = "bound"}}
"""
_URI_PARSERS = (
    pkcs11_uri.parse_uri,
    service_uris.parse_aws,
    service_uris.parse_azure,
    service_uris.parse_gcp,
    service_uris.parse_vault,
)


def policy(data: bytes) -> None:
    with suppress(agentpack.CheckFailed):
        layer = parse_layer("trust.toml", data)
        assert layer.threshold >= 1
        for signer in layer.signers:
            signer.may_sign("com.example.notes")


def identity_pattern(data: bytes) -> None:
    """A pattern on the first line, and an identity after it."""
    pattern, _, identity = data.decode(errors="replace").partition("\n")
    with suppress(ValueError):
        check_issuer(identity)
    try:
        check_pattern(pattern)
    except ValueError:
        return
    assert not matches(pattern, identity) or fnmatchcase(identity, pattern), "it matches more than a plain glob"


def server_pattern(data: bytes) -> None:
    """A pattern on the first line, and a URL or a command line after it."""
    pattern, _, server = data.decode(errors="replace").partition("\n")
    try:
        patterns = ServerPatterns([pattern])
    except ValueError:
        return
    patterns.allows_command(server.split(" "))
    url = parse_url(server)
    if patterns.allows_url(server) and url is not None and not url.host.startswith("["):
        assert urlsplit(server).hostname == url.host, "another parser reads another host"


def certificate(data: bytes) -> None:
    with suppress(ValueError):
        assert read_claims(data).is_run_by_another_owner in (True, False)


def keyless_line(data: bytes) -> None:
    try:
        envelope = parse_envelope(data)
    except ValueError:
        return
    verifier = IdentityVerifier("https://github.com/acme/*", _ISSUER, lambda: read_public_root(GOLDEN))
    with suppress(Rejected):
        assert verifier.verify(envelope) is None, "a certificate that no authority issued was accepted"


def key_uri(data: bytes) -> None:
    for parse in _URI_PARSERS:
        with suppress(agentpack.UsageError):
            parsed = parse(data.decode(errors="surrogateescape"))
            assert not isinstance(parsed, pkcs11_uri.Pkcs11Uri) or "pin-value=" not in parsed.name


def _self_signed_certificate() -> bytes:
    key, name, day = Ed25519PrivateKey.from_private_bytes(bytes(32)), x509.Name([]), datetime(2026, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(_WORKFLOW)]), True)
    for number, text in ((8, _ISSUER), (12, "https://github.com/acme/agents")):
        oid = x509.ObjectIdentifier(f"1.3.6.1.4.1.57264.1.{number}")
        builder = builder.add_extension(x509.UnrecognizedExtension(oid, bytes([12, len(text)]) + text.encode()), False)
    return builder.sign(key, None).public_bytes(Encoding.DER)


def _keyless_line() -> bytes:
    line = json.loads(files(GOLDEN, "derby*.jsonl")[0].splitlines()[0])
    line["dsseEnvelope"]["payload"] = "e30="
    hashed = base64.b64encode(bytes(32)).decode()
    proof = {"logIndex": "0", "treeSize": "1", "rootHash": hashed, "hashes": [], "checkpoint": {"envelope": "a\n1\n"}}
    entry = {
        "logIndex": "0",
        "logId": {"keyId": hashed},
        "kindVersion": {"kind": "dsse", "version": "0.0.1"},
        "integratedTime": "1767225600",
        "inclusionPromise": {"signedEntryTimestamp": hashed},
        "inclusionProof": proof,
        "canonicalizedBody": "e30=",
    }
    der = base64.b64encode(_self_signed_certificate()).decode()
    line["verificationMaterial"] = {"certificate": {"rawBytes": der}, "tlogEntries": [entry]}
    return json.dumps(line).encode()


TARGETS: Targets = {
    "policy": (policy, [*files(GOLDEN, "trust.toml"), _POLICY.encode()]),
    "identity-pattern": (
        identity_pattern,
        [f"https://github.com/acme/*/release.yml@refs/*\n{_WORKFLOW}".encode(), b"*@example.com\nops@example.com"],
    ),
    "server-pattern": (
        server_pattern,
        [b"https://*.example.com:*/a/*?b=*\nhttps://x.example.com:8/a/b?b=1", b"npx -y '@a/*' *\nnpx -y @a/b@1 --c=d"],
    ),
    "certificate": (certificate, [_self_signed_certificate()]),
    "keyless-line": (keyless_line, [_keyless_line()]),
    "key-uri": (
        key_uri,
        [
            b"pkcs11:token=a%20b;id=%01;slot-id=1?module-path=/lib/a.so&pin-value=1234",
            b"awskms://kms.example.com:443/arn:aws:kms:eu-west-1:1:alias/a",
            b"azurekms://a.example.com/key/1",
            b"gcpkms://projects/p/locations/l/keyRings/r/cryptoKeys/k/versions/1",
            b"hashivault://release",
        ],
    ),
}
