"""A trusted signer's bundle must not escape, exhaust the machine, or read differently to tar."""

import gzip
import json
import tarfile

import pytest

from agentpack.core.digests import digest_of
from tests.support.forgery import Forgery, entry, zeros_member
from tests.support.processes import run_capped
from tests.support.projects import APP_ID, snapshot
from tests.support.publisher import signatures_of

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


def raw(name, content):
    return lambda forgery: forgery.entries.update({name: content})


def set_part(name, value):
    return lambda forgery: setattr(forgery, name, value)


def typed(kind, **fields):
    return lambda forgery: forgery.file("odd", b"", type=kind, **fields)


def yaml_manifest(forgery):
    del forgery.entries["agentapp.json"], forgery.lock["files"]["agentapp.json"]
    forgery.file("agentapp.yaml", ALIAS_BOMB.encode())


def lying_size(forgery):
    forgery.file("zz")
    forgery.entries["zz"], forgery.end = entry(f"{APP_ID}/zz", size=4 << 30), b""
    forgery.after = zeros_member(4097)


def link_bomb(forgery):
    forgery.file("d0/file")
    for level in range(1, 25):
        forgery.link(f"d{level}/a", f"../d{level - 1}").link(f"d{level}/b", f"../d{level - 1}")


CORPUS = {
    "dot-dot": (lambda f: f.file("../escaped"), "path-unsafe"),
    "dot-dot inside": (lambda f: f.file("a/../../escaped"), "path-unsafe"),
    "absolute": (lambda f: f.file("/escaped"), "path-unsafe"),
    "absolute, outside the lock": (raw("zz", entry("/escaped")), "path-unsafe"),
    "another top folder": (raw("zz", entry("other/escaped")), "path-unsafe"),
    "backslash": (lambda f: f.file("..\\escaped"), "path-unsafe"),
    "drive": (lambda f: f.file("C:escaped"), "path-unsafe"),
    "control character": (lambda f: f.file("a\x1b[2Jb"), "path-unsafe"),
    "not NFC": (lambda f: f.file("e\u0301"), "path-unsafe"),
    "git hook": (lambda f: f.file("a/.GIT/hooks/post-checkout"), "path-unsafe"),
    "its own signatures": (lambda f: f.file(".agentpack/signatures.jsonl"), "path-unsafe"),
    "long path": (lambda f: f.file("a/" * 600 + "b"), "limit-exceeded"),
    "escaping link": (lambda f: f.link("out", "../outside"), "link-escapes"),
    "absolute link": (lambda f: f.link("out", "/outside"), "link-escapes"),
    "link chain": (lambda f: f.file("top/x").link("a/b/up", "../../top").link("out", "a/b/up/../.."), "link-escapes"),
    "link loop": (lambda f: f.link("a", "b").link("b", "a"), "link-loop"),
    "link bomb": (link_bomb, "limit-exceeded"),
    "file beneath a link": (lambda f: f.file("real/x").link("alias", "real").file("alias/y"), "path-collision"),
    "case collision": (lambda f: f.file("agents.md"), "path-collision"),
    "folder case collision": (lambda f: f.file("A/x").link("a", "AGENTS.md"), "path-collision"),
    "hard link": (typed(tarfile.LNKTYPE, linkname=f"{APP_ID}/AGENTS.md"), "entry-invalid"),
    "device": (typed(tarfile.CHRTYPE), "entry-invalid"),
    "FIFO": (typed(tarfile.FIFOTYPE), "entry-invalid"),
    "folder": (typed(tarfile.DIRTYPE), "entry-invalid"),
    "sparse": (typed(tarfile.GNUTYPE_SPARSE), "entry-invalid"),
    "PAX sparse": (lambda f: f.file("odd", pax_headers={"GNU.sparse.size": "9" * 12}), "entry-invalid"),
    "setuid": (lambda f: f.file("odd", mode=0o4644), "entry-invalid"),
    "an owner": (lambda f: f.file("odd", uid=7), "entry-invalid"),
    "extended attribute": (lambda f: f.file("odd", pax_headers={"SCHILY.xattr.user.x": "y"}), "entry-invalid"),
    "PAX path unlike the name": (lambda f: f.file("odd", pax_headers={"path": f"{APP_ID}/other"}), "file-missing"),
    "giant PAX header": (raw("zz", entry("x", size=1 << 32, type=tarfile.XHDTYPE)), "entry-invalid"),
    "retyped": (lambda f: f.file("AGENTS.md", b"", locked=False, type=tarfile.SYMTYPE, linkname="x"), "file-changed"),
    "repeated": (raw("zz", entry(f"{APP_ID}/AGENTS.md", b"again")), "entry-repeated"),
    "a second lock": (raw("zz", entry(f"{APP_ID}/app.lock.json", b"{}")), "entry-repeated"),
    "data in the padding": (lambda f: f.file("zz").entries.update(zz=f.entries["zz"][:-1] + b"!"), "entry-invalid"),
    "an entry after the end": (set_part("end", bytes(1024) + entry(f"{APP_ID}/late")), "trailing-data"),
    "an entry after one zero block": (
        set_part("end", bytes(512) + entry(f"{APP_ID}/late") + bytes(1024)),
        "trailing-data",
    ),
    "a gzip member after the end": (set_part("after", gzip.compress(entry(f"{APP_ID}/late"))), "trailing-data"),
    "bytes after the gzip": (set_part("after", b"garbage"), "trailing-data"),
    "no end mark": (set_part("end", b""), "bundle-truncated"),
    "gzip bomb after the end": (set_part("after", zeros_member(4096)), "trailing-data"),
    "gzip bomb in an entry": (lying_size, "entry-invalid"),
    "too large by its own lock": (
        lambda f: f.lock["files"].update(zz={"digest": digest_of(b""), "size": 1 << 40}),
        "limit-exceeded",
    ),
    "deep lock": (set_part("lock_bytes", b'{"a":' + b"[" * 50_000), "lock-invalid"),
    "wide lock": (lambda f: setattr(f, "lock_bytes", b'{"a":[' + b"[]," * 1_000_000 + b"0]}"), "lock-invalid"),
    "padded lock": (
        lambda f: setattr(f, "lock_bytes", json.dumps(f.lock).encode() + b" " * (64 << 20)),
        "limit-exceeded",
    ),
    "repeated lock key": (set_part("lock_bytes", b'{"lockVersion":1,"files":{},"files":{}}'), "lock-invalid"),
    "deep manifest": (lambda f: f.manifest(b"[" * 100_000), "limit-exceeded"),
    "wide manifest": (lambda f: f.manifest(b"[" + b"[]," * 1_000_000 + b"0]"), "limit-exceeded"),
    "huge manifest": (lambda f: f.manifest(bytes(5 << 20)), "limit-exceeded"),
    "YAML alias bomb": (yaml_manifest, "limit-exceeded"),
    "id is a path": (lambda f: f.record["application"].update(id="../../escaped"), "record-invalid"),
    "version is a path": (lambda f: f.record["application"].update(version="1/../../escaped"), "record-invalid"),
}


def forged(publisher, name):
    """The bundle, and the code that it must be refused with."""
    forge, code = CORPUS[name]
    forgery = Forgery(publisher.build())
    forge(forgery)
    return forgery.write(publisher.private), code


@pytest.mark.parametrize("name", CORPUS)
def test_it_is_refused_and_nothing_is_written(cli, publisher, tmp_path, monkeypatch, name):
    monkeypatch.setenv("AGENTPACK_MAX_FILES", "5000")  # The link bomb runs until it meets this limit.
    bundle, code = forged(publisher, name)
    before = snapshot(tmp_path)
    assert code in cli.refused("unpack", bundle, tmp_path / "a/b/installed", "--key", publisher.pub).errors
    assert code in cli.refused("inspect", bundle).errors
    assert snapshot(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", CORPUS)
def test_it_is_refused_under_a_memory_cap(publisher, tmp_path, name):
    bundle, code = forged(publisher, name)
    exit_code, errors = run_capped("unpack", bundle, tmp_path / "a/b/installed", "--key", publisher.pub)
    assert (exit_code, code in errors) == (1, True), errors


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "bundle-truncated"),
        (b"plain text", "bundle-corrupt"),
        (gzip.compress(entry("a/README", b"x") + bytes(1024)), "bundle-invalid"),
        (gzip.compress(entry("a/.agentpack/release.json", size=1 << 32)) + zeros_member(4096), "limit-exceeded"),
        (gzip.compress(entry("a/.agentpack/release.json", b'{"a":' * 90 + b"1" + b"}" * 90)), "record-invalid"),
    ],
    ids=["empty", "not gzip", "another tarball", "record bomb", "deep record"],
)
def test_what_is_no_bundle_at_all(tmp_path, content, code):
    (tmp_path / "a.tar.gz").write_bytes(content)
    assert run_capped("verify", tmp_path / "a.tar.gz", "--allow-unsigned") == (1, [code])


def test_a_release_larger_than_the_disk_is_refused_before_it_is_written(cli, publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_UNPACKED_BYTES", str(1 << 52))
    forgery = Forgery(publisher.build())
    forgery.lock["files"]["zz"] = {"digest": digest_of(b""), "size": 1 << 51}
    result = cli(
        "unpack", forgery.write(publisher.private), tmp_path / "out", "--key", publisher.pub, "--json", expect=3
    )
    assert "is free" in result.finding("disk-error")["message"]


@pytest.mark.parametrize(
    "setting", ["FILES", "SETTINGS_BYTES", "UNPACKED_BYTES", "PATH_BYTES", "DOCUMENT_BYTES", "LOCK_BYTES", "DEPTH"]
)
def test_a_limit_names_its_setting(cli, publisher, monkeypatch, setting):
    project = publisher.project({".claude/settings.json": '{"a": 1}'})
    monkeypatch.setenv(f"AGENTPACK_MAX_{setting}", "2")
    assert f"AGENTPACK_MAX_{setting}" in cli.refused("build", project).finding("limit-exceeded")["hint"]


def test_too_many_signatures(cli, publisher):
    bundle = publisher.build()
    signatures_of(bundle).write_text((json.dumps({}) + "\n") * 65)
    assert cli.refused("verify", bundle, "--key", publisher.pub).errors == ["limit-exceeded"]
