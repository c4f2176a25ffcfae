"""A key, a token or a policy may come through a pipe, which can be read only once."""

import os
import socket
import subprocess

import pytest

from agentpack.trust import identity_tokens
from tests.support.processes import command
from tests.support.projects import write_files
from tests.support.tools import REPOSITORY

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX gives a pipe a name under /dev")
SKILL = "---\nname: {0}\ndescription: Takes notes.\n---\nText.\n"


@pytest.fixture
def pipe():
    """As the shell's `<(…)`."""
    opened = []

    def make(content):
        reading, writing = os.pipe()
        os.write(writing, content)
        os.close(writing)
        opened.append(reading)
        return f"/dev/fd/{reading}"

    yield make
    for descriptor in opened:
        os.close(descriptor)


def test_every_command_takes_its_key_and_its_policy_from_a_pipe(cli, publisher, stranger, pipe, tmp_path):
    private, public = publisher.private.pem(None), publisher.pub.read_bytes()
    layout, policy, bundle = f"oci-layout:{tmp_path}/layout", tmp_path / "trust.toml", publisher.build()
    project = write_files(tmp_path / "consumer", {})
    workspace = write_files(tmp_path / "all", {f"{name}/SKILL.md": SKILL.format(name) for name in ("one", "two")})
    assert cli("public-key", pipe(private)).out.encode().strip() == public.strip()
    cli("sign", bundle, "--key", pipe(private))
    cli("release", "--workspace", workspace, "--to", layout, "--key", pipe(private))
    cli("trust", "add", "acme", pipe(public), "--policy", policy)
    cli("trust", "add", "reviewer", pipe(stranger.pub.read_bytes()), "--role", "approve", "--policy", policy)
    for flag, content in (("--key", public), ("--policy", policy.read_bytes())):
        cli("verify", bundle, flag, pipe(content))
        assert cli.ok("inspect", bundle, flag, pipe(content)).json["signers"]
        cli("unpack", bundle, tmp_path / f"unpacked{flag}", flag, pipe(content))
        cli("pull", f"{layout}/one", "-o", tmp_path / f"pulled{flag}", flag, pipe(content))
    add = ("add", "-C", project, "--tool", "codex", "--accept-authority")
    cli(*add, f"{layout}/one", "--key", pipe(public))
    cli(*add, f"{layout}/two", "--policy", pipe(policy.read_bytes()))
    for verb in ("install", "update"):
        cli(verb, "-C", project, "--policy", pipe(policy.read_bytes()))
    cli("approve", bundle, "--yes", "--key", pipe(stranger.private.pem(None)), "--policy", pipe(policy.read_bytes()))
    assert "acme" in cli("trust", "list", "--policy", pipe(policy.read_bytes())).out
    assert "cannot be changed" in cli("trust", "remove", "acme", "--policy", pipe(policy.read_bytes()), expect=2).err
    cli("trust", "revoke", pipe(public), "--policy", policy)
    assert cli.refused("verify", bundle, "--policy", pipe(policy.read_bytes())).errors == ["key-revoked"]


def test_an_empty_pipe_is_no_empty_policy(cli, publisher, pipe):
    assert "nothing came" in cli("verify", publisher.build(), "--allow-unsigned", "--policy", pipe(b""), expect=2).err


def test_a_pipe_is_held_to_the_size_limit(cli, pipe, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_DOCUMENT_BYTES", "100")
    assert cli.refused("public-key", pipe(b"x" * 101)).errors == ["limit-exceeded"]


def test_standard_input_may_be_a_socket_as_it_is_under_node(publisher):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(publisher.private.pem(None))
        ours.shutdown(socket.SHUT_WR)
        shown = subprocess.check_output(command("public-key", "/dev/stdin"), stdin=theirs, cwd=REPOSITORY, timeout=60)
    assert shown.strip() == publisher.pub.read_bytes().strip()


def test_a_piped_token_is_kept_for_a_renewal(pipe, monkeypatch):
    monkeypatch.setattr(identity_tokens, "_parse", str)
    tokens = identity_tokens.TokenSource(pipe(b"a.b.c"), may_open_browser=False)
    assert [tokens.fetch(None), tokens.fetch(None)] == ["a.b.c", "a.b.c"]
