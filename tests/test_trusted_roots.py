"""Trusted roots, and the claims in certificates."""

import json
import socket
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from tuf.api.exceptions import DownloadError

from agentpack.core.errors import StorageError, UsageError
from agentpack.trust.certificates import read_claims
from agentpack.trust.methods.identity import _verifier_for
from agentpack.trust.trusted_roots import load_root, public_root_path, read_public_root, refresh_public_root


@pytest.fixture
def updater(sigstore, monkeypatch, tmp_path):
    """Stands in for the TUF client, which would ask the public repository."""
    stand_in = SimpleNamespace(
        refresh=lambda: None, get_targetinfo=lambda name: name, find_cached_target=lambda _: str(sigstore.root)
    )
    monkeypatch.setattr("sigstore._internal.tuf.Updater", lambda **_: stand_in)
    monkeypatch.setattr("sigstore._internal.tuf._get_dirs", lambda _: (tmp_path / "metadata", tmp_path / "targets"))
    return stand_in


def test_the_packaged_public_root_is_read_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    root = read_public_root(tmp_path)
    assert "https://fulcio.sigstore.dev" in root
    assert _verifier_for(root) is _verifier_for(root)
    assert list(tmp_path.iterdir()) == []


def test_a_refreshed_root_is_used_and_a_failed_refresh_keeps_it(sigstore, updater, tmp_path):
    folder = tmp_path / "policy"
    assert refresh_public_root(folder) == public_root_path(folder)
    assert read_public_root(folder) == load_root(sigstore.root)

    def unreachable(*_):
        raise DownloadError

    for step in ("get_targetinfo", "refresh"):
        setattr(updater, step, unreachable)
        with pytest.raises(StorageError, match="sigstore-unreachable"):
            refresh_public_root(folder)
    assert read_public_root(folder) == load_root(sigstore.root)


def test_a_damaged_public_root_is_not_passed_over(tmp_path):
    public_root_path(tmp_path).parent.mkdir()
    public_root_path(tmp_path).symlink_to("nowhere")
    with pytest.raises(UsageError, match="not a trusted root"):
        read_public_root(tmp_path)


def test_a_config_holds_a_root(sigstore):
    assert load_root(sigstore.config) == load_root(sigstore.root)
    assert "\n" not in load_root(sigstore.root)


@pytest.mark.parametrize("member", ["mediaType", "certificateAuthorities", "tlogs", "ctlogs"])
def test_a_root_that_lacks_a_part(sigstore, tmp_path, member):
    (tmp_path / "root.json").write_text(json.dumps(json.loads(sigstore.root.read_text()) | {member: [1]}))
    with pytest.raises(UsageError, match="not a trusted root"):
        load_root(tmp_path / "root.json")


def certificate(names, extensions):
    key, nobody, now = Ed25519PrivateKey.generate(), x509.Name([]), datetime.now(UTC)
    builder = x509.CertificateBuilder(nobody, nobody, key.public_key(), 1, now, now)
    builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=True)
    for number, value in extensions.items():
        extension = x509.UnrecognizedExtension(x509.ObjectIdentifier(f"1.3.6.1.4.1.57264.1.{number}"), value)
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(key, None).public_bytes(Encoding.DER)


EMAIL = x509.RFC822Name("ci@example.com")


def test_an_email_address_with_either_spelling_of_its_issuer():
    assert read_claims(certificate([EMAIL], {1: b"https://old"})) == ("ci@example.com", "https://old", None)
    assert read_claims(certificate([EMAIL], {1: b"https://old", 8: b"\x0c\x81\xc8" + b"n" * 200})).issuer == "n" * 200


@pytest.mark.parametrize(
    ("names", "extensions", "reason"),
    [
        ([EMAIL, EMAIL], {1: b"a"}, "exactly one"),
        ([x509.DNSName("example.com")], {1: b"a"}, "exactly one"),
        ([EMAIL], {}, "no issuer"),
        ([EMAIL], {8: b"https://bare"}, "not text"),
        ([EMAIL], {8: b"\x0c\x01ab"}, "wrong length"),
    ],
)
def test_a_certificate_whose_claims_are_unclear(names, extensions, reason):
    with pytest.raises(ValueError, match=reason):
        read_claims(certificate(names, extensions))
