"""Making keys, reading keys made elsewhere, and signing."""

import os
import pty
import subprocess
import termios
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

import agentpack
from agentpack.core.digests import digest_of
from agentpack.trust.keys import parse_public_key
from tests.support.processes import command
from tests.support.publisher import signatures_of
from tests.support.tools import run_tool


@pytest.mark.parametrize("algorithm", ["ed25519", "p256"])
def test_a_new_key_is_encrypted_private_and_never_overwritten(cli, publisher, tmp_path, monkeypatch, algorithm):
    key, bundle = tmp_path / "keys/release.key", publisher.build()
    keygen = ("keygen", "-o", tmp_path / "keys/release", "--algorithm", algorithm)
    assert cli(*keygen, "--json", expect=2).errors == ["password-missing"]
    monkeypatch.setenv("AGENTPACK_KEY_PASSWORD", "pässword")
    cli(*keygen)
    assert key.read_text().startswith("-----BEGIN ENCRYPTED PRIVATE KEY")
    assert key.stat().st_mode & 0o777 == 0o600
    assert cli.refused(*keygen).errors == ["file-exists"]
    cli("sign", bundle, "--key", key)
    cli("verify", bundle, "--key", key.with_suffix(".pub"))
    monkeypatch.setenv("AGENTPACK_KEY_PASSWORD", "wrong")
    assert cli.refused("sign", bundle, "--key", key).errors == ["password-wrong"]
    monkeypatch.delenv("AGENTPACK_KEY_PASSWORD")
    assert cli("sign", bundle, "--key", key, "--json", expect=2).errors == ["password-missing"]


@given(st.binary(min_size=32, max_size=32), st.sampled_from(["ed25519", "p256"]))
def test_a_public_key_is_read_and_written_as_the_library_does(seed, algorithm):
    key = ed25519.Ed25519PrivateKey.from_private_bytes(seed).public_key()
    if algorithm == "p256":
        key = ec.derive_private_key(int.from_bytes(seed[:31]) + 1, ec.SECP256R1()).public_key()
    pem, der = (key.public_bytes(form, PublicFormat.SubjectPublicKeyInfo) for form in (Encoding.PEM, Encoding.DER))
    for text in (pem.decode(), pem.decode().strip(), pem.decode().replace("\n", "\r\n")):
        parsed = parse_public_key("k", text)
        assert (parsed.key, parsed.pem(), parsed.fingerprint) == (key, pem, digest_of(der))


def test_on_a_terminal_the_password_is_asked_for_and_not_shown(publisher, tmp_path):
    (tmp_path / "locked.key").write_bytes(publisher.private.pem("hunter2"))
    ours, theirs = pty.openpty()
    arguments = command("sign", publisher.build(), "--key", tmp_path / "locked.key")
    with subprocess.Popen(arguments, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        shown = b""
        while b"Password for the key" not in shown:
            shown += os.read(ours, 1000)
        while termios.tcgetattr(ours)[3] & termios.ECHO:
            time.sleep(0.01)
        time.sleep(0.1)  # Turning echo off discards what has been typed.
        os.write(ours, b"hunter2\n")
        assert process.wait(60) == 0
    assert b"hunter2" not in os.read(ours, 5000)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("password", ["", "secret words"])
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_openssh_keys(publisher, tmp_path, kind, password):
    run_tool("ssh-keygen", "-q", "-t", kind, "-a", "2", "-N", password, "-f", tmp_path / "id")
    bundle = agentpack.sign(publisher.build(), tmp_path / "id", password=password).bundle
    assert agentpack.verify(bundle, keys=[tmp_path / "id.pub"]).verified


@pytest.mark.parametrize(
    "making", [("genpkey", "-algorithm", "ed25519"), ("ecparam", "-genkey", "-name", "prime256v1")]
)
def test_openssl_keys_from_the_environment_and_from_windows(publisher, tmp_path, monkeypatch, making):
    private = run_tool("openssl", *making).stdout
    monkeypatch.setenv("RELEASE_KEY", private.replace("\n", "\\n"))
    bundle = agentpack.sign(publisher.build(), "env:RELEASE_KEY").bundle
    public = run_tool("openssl", "pkey", "-pubout", input=private).stdout
    (tmp_path / "key.pub").write_bytes(public.replace("\n", "\r\n").encode("utf-16"))
    assert agentpack.verify(bundle, keys=[tmp_path / "key.pub"]).verified


def test_unusable_keys_are_named_and_never_shown(cli, publisher, tmp_path):
    bundle, secret = publisher.release(), publisher.key.read_text()
    (tmp_path / "p384.key").write_text(run_tool("openssl", "ecparam", "-genkey", "-name", "secp384r1").stdout)
    for verb, key in (
        ("sign", tmp_path / "p384.key"),
        ("sign", publisher.pub),
        ("sign", secret),
        ("sign", "env:UNSET"),
        ("verify", publisher.key),
    ):
        result = cli(verb, bundle, f"--key={key}", "--json", expect=2)
        assert result.errors == ["key-invalid"]
        assert secret.splitlines()[1] not in result.out


def test_several_signers_and_signing_twice(publisher, stranger):
    bundle = publisher.release()
    content = bundle.read_bytes()
    stranger.sign(bundle)
    lines = signatures_of(bundle).read_bytes()
    for signer in (publisher, stranger):
        signer.sign(bundle)
        assert [found.name for found in agentpack.verify(bundle, keys=[signer.pub]).signers] == [str(signer.pub)]
    assert (signatures_of(bundle).read_bytes(), lines.count(b"\n"), bundle.read_bytes()) == (lines, 2, content)
    signatures_of(bundle).write_bytes(b"\xef\xbb\xbf" + lines.replace(b"\n", b"\r\n\r\n"))
    assert len(agentpack.verify(bundle, keys=[publisher.pub, stranger.pub]).signers) == 2
