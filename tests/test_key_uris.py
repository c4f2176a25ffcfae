"""`public-key`, a key's URI in the wrong place, and a missing extra."""

import re
import subprocess
import sys

import pytest

import agentpack
from tests.support.tools import REPOSITORY

PIN = "47'11 s3cr3t"
URI = f"pkcs11:token=t;object=k?module-path=/absent.so&pin-value={PIN}"


def test_public_key_takes_either_half(cli, publisher, tmp_path, monkeypatch):
    (tmp_path / "locked.key").write_bytes(publisher.private.pem("open sesame"))
    monkeypatch.setenv("AGENTPACK_KEY_PASSWORD", "open sesame")
    monkeypatch.setenv("THE_KEY", publisher.key.read_text())
    for source in (publisher.pub, publisher.key, tmp_path / "locked.key", "env:THE_KEY"):
        assert cli("public-key", source).out == publisher.pub.read_text()
    shown = cli.ok("public-key", publisher.key).json
    assert shown["publicKey"] == publisher.pub.read_text()
    assert shown["fingerprint"] == publisher.private.public.fingerprint


@pytest.mark.parametrize("line", ["verify BUNDLE --key URI", "trust add team URI", "add oci-layout:r --key URI"])
def test_a_uri_is_no_public_key_file(cli, publisher, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "CLAUDE.md").touch()
    words = [{"URI": URI, "BUNDLE": publisher.release()}.get(word, word) for word in line.split()]
    result = cli(*words, "--json", "--debug", expect=2)
    assert "agentpack public-key" in result.finding("key-invalid")["hint"]
    assert "s3cr3t" not in result.out + result.err


@pytest.mark.parametrize("output", [(), ("--json",)])
@pytest.mark.parametrize(
    "line", ["URI", "sign URI", "public-key a URI", "verify URI", "verify . --policy URI", "keygen --algorithm URI"]
)
def test_an_error_that_quotes_an_argument_leaves_out_the_pin(cli, line, output):
    result = cli(*(URI if word == "URI" else word for word in line.split()), "--debug", *output, expect=None)
    assert result.code != 0
    assert "s3cr3t" not in result.out + result.err


@pytest.mark.parametrize("uri", [URI.upper(), f" {URI}", URI.replace("pkcs11:", "")])
def test_a_misspelt_uri_is_not_quoted(publisher, uri):
    with pytest.raises(agentpack.UsageError) as raised:
        agentpack.sign(publisher.build(), uri)
    assert "s3cr3t" not in repr(raised.value).lower()


def test_no_file_stands_in_for_a_uri(cli, publisher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VAULT_ADDR", raising=False)
    (tmp_path / "hashivault:").mkdir()
    (tmp_path / "hashivault:/k").write_bytes(publisher.pub.read_bytes())
    assert cli("public-key", "hashivault://k", "--json", expect=2).errors == ["setting-invalid"]


@pytest.mark.slow
def test_a_plain_install_names_the_command_that_adds_an_extra(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "an env"], check=True)
    python = tmp_path / "an env/bin/python"
    subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", "--no-compile", REPOSITORY], check=True)

    def public_key(uri):
        command = [python, "-I", "-m", "agentpack", "public-key", uri]
        return subprocess.run(command, capture_output=True, text=True).stderr

    # Malformed, so that they would reach nothing even if the extra were there.
    for scheme, extra, package in (("awskms", "aws", "boto3"), ("gcpkms", "gcp", "kms"), ("azurekms", "azure", "keys")):
        assert re.search(
            rf"(?s)extra-missing.*agentpack\[{extra}\].*pip install.*{package}>=", public_key(f"{scheme}:")
        )
    subprocess.run(re.search(r"run `(.*)`", public_key(URI))[1], shell=True, check=True)
    assert "key-service-unreachable" in public_key(URI)
