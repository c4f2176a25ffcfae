"""agentpack.toml's [install] and [packages], and agentpack.lock."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import agentpack
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.packages.lock import LockedPackage, read_lock, write_lock
from agentpack.packages.pins import RegistryPin
from agentpack.packages.scope import Scope, project_scope
from agentpack.packages.wanted import (
    WantedPackage,
    check_name,
    read_wanted,
    with_package,
    without_package,
    write_wanted,
)
from agentpack.trust.private_keys import PrivateKey
from tests.support.projects import write_files, write_project

GOLDEN = Path(__file__).parent / "golden" / "packages-v1"
KEY = PrivateKey.generate("ed25519")
SOURCE = "registry.example.com/team/notes"
TABLE = f'[packages.notes]\nsource = "{SOURCE}"\n'
NOTES = WantedPackage("my.notes", SOURCE, "^1", ("codex",), ("a", "b"), KEY.public.pem().decode())
PINNED = LockedPackage(
    "notes", SOURCE, "1.0.0", RegistryPin("com.example.notes", "sha256:" + "a" * 64, "sha256:" + "b" * 64)
)
COMMENTED = f'# Ours, café.\n[packages.z] # why\nsource = "{SOURCE}"\n\n# Strict.\n[build]\nstrict = true\n# End.\n'


@pytest.fixture
def scope(tmp_path):
    return project_scope(tmp_path)


def wanted_in(scope, content):
    if content is not None:
        scope.settings_file.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_wanted(scope)


def refusal(read, *arguments):
    with pytest.raises(CheckFailed) as raised:
        read(*arguments)
    return raised.value.findings[0]


SAVED = {
    "no file": None,
    "empty": b"",
    "a blank line": b"\n",
    "only a BOM": b"\xef\xbb\xbf",
    "only a comment": b"# Ours.",
    "comments": COMMENTED.encode(),
    "blank lines around": f"\n\n{COMMENTED}\n\n".encode(),
    "BOM and CRLF": COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last line end": COMMENTED.rstrip().encode(),
    "CRLF and no last line end": COMMENTED.rstrip().replace("\n", "\r\n").encode(),
    "mixed line ends": COMMENTED.replace("\n", "\r\n", 2).encode(),
    "DOS end mark": COMMENTED.encode() + b"\x1a",
    "UTF-16": COMMENTED.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end": f"\ufeff{COMMENTED}".encode("utf-16-be"),
    "UTF-16 without BOM": COMMENTED.encode("utf-16-le"),
    "an empty parent": b"[packages]\n",
    "inline tables": f'[packages]\nz = {{ source = "{SOURCE}" }}\n'.encode(),
    "an inline parent": f'packages = {{ z = {{ source = "{SOURCE}" }} }}\n'.encode(),
    "dotted keys": f'packages.z.source = "{SOURCE}"\n'.encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_adding_then_removing_gives_back_the_same_bytes(scope, content):
    before = wanted_in(scope, content)
    write_wanted(scope, with_package(before, NOTES))
    added = read_wanted(scope)
    assert added.packages == {**before.packages, NOTES.name: NOTES}
    write_wanted(scope, without_package(added, NOTES.name))
    assert read_wanted(scope) == before
    assert before.content == content


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_file_goes_with_its_last_package(scope, order):
    wanted = read_wanted(scope)
    for name in "ab":
        wanted = with_package(wanted, WantedPackage(name, SOURCE))
    for name in order:
        wanted = without_package(wanted, name)
    assert wanted.content is None


def test_a_change_keeps_comments_and_order(scope):
    changed = with_package(wanted_in(scope, COMMENTED), WantedPackage("z", SOURCE, "^2"))
    assert changed.content.decode() == COMMENTED.replace('notes"\n', 'notes"\nversion = "^2"\n')


def test_bare_carriage_returns_are_read_but_not_rewritten(scope):
    wanted = wanted_in(scope, COMMENTED.replace("\n", "\r"))
    assert list(wanted.packages) == ["z"]
    assert "line ends" in refusal(with_package, wanted, NOTES).hint


BAD_SETTINGS = {
    "misspelt table": (TABLE.replace("packages", "package"), 1, 'unknown member "package"'),
    "unknown member": (TABLE + "verison = '1'\n", 3, "verison"),
    "no source": ("\n[packages.notes]\n", 2, 'no "source"'),
    "not a table": ("[packages]\nnotes = '^1'\n", 2, "must be an object"),
    "a name that is a path": ("\n" + TABLE.replace("s.notes", 's."../x"'), 2, "lower-case"),
    "a long name": (TABLE.replace("s.notes", "s." + "a" * 65), 1, "at most 64"),
    "unknown tool": ("[install]\ntools = ['claude']\n", 2, "claude-code"),
    "unknown tool of a package": (TABLE + "tools = ['vim']\n", 3, "claude-code"),
    "no skills": (TABLE + "skills = []\n", 3, "not be empty"),
    "bad range": (TABLE + "version = '>>1'\n", 3, "range"),
    "a number for a range": (TABLE + "version = 1.10\n", 3, "must be text"),
    "no host": (TABLE.replace(SOURCE, "notes"), 2, "no registry host"),
    "an empty source": (TABLE.replace(SOURCE, ""), 2, "not a reference"),
    "a tag": (TABLE.replace(SOURCE, f"{SOURCE}:1.0"), 2, "no tag"),
    "a layout's digest": (TABLE.replace(SOURCE, f"oci-layout:x@{PINNED.pin.manifest_digest}"), 2, "no tag or digest"),
    "an escape": (TABLE.replace(SOURCE, "oci-layout:\\u001b"), 2, "cannot be printed"),
    "no key": (TABLE + "public_key = 'team.pub'\n", 3, "not a usable public key"),
    "a conflict": (TABLE + "<<<<<<< HEAD\nversion = '1'\n=======\n>>>>>>> theirs\n", 3, "merge conflict"),
    "twice": (TABLE + TABLE, 3, "not valid TOML"),
}


@pytest.mark.parametrize(("text", "line", "words"), BAD_SETTINGS.values(), ids=BAD_SETTINGS)
def test_bad_settings_are_refused_at_their_line(scope, text, line, words):
    finding = refusal(wanted_in, scope, text)
    assert (finding.path, finding.line) == ("agentpack.toml", line)
    assert words in finding.message


def test_no_secret_is_repeated(scope):
    private = KEY.pem(None).decode()
    finding = refusal(wanted_in, scope, f'{TABLE}public_key = """\n{private}"""\n')
    assert "private key" in finding.message
    assert private.split("\n")[1] not in repr(finding)
    for source in (f"me:hunter2@{SOURCE}", f"https://me:hunter2@{SOURCE}", "me:hunter2/x y"):
        assert "hunter2" not in repr(refusal(wanted_in, scope, TABLE.replace(SOURCE, source)))


@pytest.mark.parametrize("change", [{"name": "A"}, {"source": "x"}, {"version": "^^"}, {"tools": ("vim",)}])
def test_what_could_not_be_read_back_is_never_added(scope, change):
    with pytest.raises(UsageError):
        with_package(read_wanted(scope), NOTES._replace(**change))


@pytest.mark.parametrize("name", ["", ".receipt", "a+b", "a/b", "a\n", "a-", "a" * 65])
def test_bad_names(name):
    check_name("a" * 64)
    with pytest.raises(UsageError):
        check_name(name)


@pytest.mark.parametrize(("name", "read"), [("agentpack.toml", read_wanted), ("agentpack.lock", read_lock)])
@pytest.mark.parametrize(
    ("make", "code"),
    [(os.mkfifo, "not-a-file"), (os.mkdir, "not-a-file"), (lambda path: path.symlink_to("../x"), "path-unsafe")],
)
def test_only_a_regular_file_in_the_project_is_read(scope, name, read, make, code):
    make(scope.root / name)
    assert refusal(read, scope).code == code


def test_writing_keeps_the_mode_and_skips_what_is_the_same(scope):
    wanted = with_package(wanted_in(scope, TABLE), NOTES)
    scope.settings_file.chmod(0o662)
    write_wanted(scope, wanted)
    written = scope.settings_file.stat()
    write_wanted(scope, wanted)
    assert written.st_mode & 0o777 == 0o662
    assert scope.settings_file.stat().st_ino == written.st_ino


def test_the_users_settings_folder_is_made(tmp_path):
    scope = Scope(tmp_path, tmp_path / "config" / "agentpack", is_user=True)
    write_wanted(scope, with_package(read_wanted(scope), NOTES))
    assert read_wanted(scope).packages == {NOTES.name: NOTES}


def test_a_lock_holds_any_text_and_goes_when_empty(scope):
    packages = {"notes": PINNED._replace(source='oci-layout:..\\é "😀"', pin=replace(PINNED.pin, id="a\x7f\n"))}
    write_lock(scope, packages)
    assert read_lock(scope) == packages
    write_lock(scope, {})
    assert not scope.lock_file.exists()


def test_a_lock_that_says_the_same_is_not_rewritten(scope):
    write_lock(scope, {"notes": PINNED})
    checked_out = scope.lock_file.read_bytes().replace(b"\n", b"\r\n")
    scope.lock_file.write_bytes(checked_out)
    write_lock(scope, {"notes": PINNED})
    assert scope.lock_file.read_bytes() == checked_out


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        ("version = 1\n", "version = 3\nmore = 1\n", "format-unsupported", 2),
        ("version = 1\n", "version = true\n", "lock-invalid", 2),
        ("version = 1\n", "", "lock-invalid", 1),
        ("packages.notes", 'packages."../notes"', "lock-invalid", 4),
        (SOURCE, f"{SOURCE}:1", "lock-invalid", 5),
        ("id =", "<<<<<<< HEAD\nid =", "merge-conflict", 6),
        ("id =", "path = 'x'\nid =", "lock-invalid", 6),
        ("a" * 64, "../a", "lock-invalid", 8),
    ],
)
def test_a_bad_lock_is_refused_and_never_replaced(scope, old, new, code, line):
    write_lock(scope, {"notes": PINNED})
    text = scope.lock_file.read_text().replace(old, new)
    scope.lock_file.write_text(text)
    finding = refusal(read_lock, scope)
    assert (finding.code, finding.path, finding.line) == (code, "agentpack.lock", line)
    assert refusal(write_lock, scope, {}) == finding
    assert scope.lock_file.read_text() == text


def test_the_golden_lock_opens_whole_and_is_written_back(scope):
    packages = read_lock(project_scope(GOLDEN))
    digests = "sha256:" + "1" * 64, "sha256:" + "2" * 64
    assert packages == {
        "my.notes": LockedPackage(
            "my.notes", "oci-layout:../releases", "0.0.3+b5", RegistryPin("local.notes", *digests)
        )._replace(tools=("claude-code", "codex"), skills=("greet",)),
        "notes": PINNED,
    }
    write_lock(scope, dict(reversed(packages.items())))
    assert scope.lock_file.read_bytes() == (GOLDEN.with_name("lock-as-written") / "agentpack.lock").read_bytes()
    assert read_lock(scope) == packages


def test_the_golden_settings_open_whole_and_are_written_back(scope):
    shutil.copy(GOLDEN / "agentpack.toml", scope.root)
    golden = wanted = read_wanted(scope)
    notes, local = golden.packages.values()
    assert golden.tools == ("claude-code", "codex")
    assert notes[:5] == ("notes", SOURCE, "^1.0", ("gemini-cli",), ("summarise", "search"))
    assert notes.public_key.startswith("-----BEGIN PUBLIC KEY-----\n")
    assert local == WantedPackage("my.notes", "oci-layout:../releases")
    for name in golden.packages:
        wanted = without_package(wanted, name)
    assert b"packages" not in wanted.content
    assert with_package(with_package(wanted, notes), local) == golden


def test_a_build_takes_both_tables_but_no_password(cli, tmp_path):
    project = write_project(tmp_path / "project", {"agentpack.toml": (GOLDEN / "agentpack.toml").read_text()})
    cli.ok("build", project, "-o", tmp_path / "out.tar.gz")
    write_files(project, {"agentpack.toml": TABLE.replace(SOURCE, f"me:hunter2@{SOURCE}")})
    refused = cli.refused("build", project)
    assert "settings-invalid" in refused.errors
    assert "hunter2" not in refused.out


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("agentpack.toml", '"codex"', '"cursor"'),
        ("agentpack.toml", "^1.0", "^2.0"),
        ("agentpack.toml", 'skills = ["summarise", "search"]\n', ""),
        ("agentpack.toml", "../releases", "../other"),
        ("agentpack.lock", "a" * 64, "c" * 64),
    ],
)
def test_a_change_to_shipped_packages_is_not_harmless(cli, tmp_path, name, old, new):
    files = {file: (GOLDEN / file).read_text() for file in ("agentpack.toml", "agentpack.lock")}
    before = write_project(tmp_path / "before", files)
    after = write_project(tmp_path / "after", files | {name: files[name].replace(old, new)})
    cli.ok("diff", before, before, "--fail-on", "grants")
    assert "agentpack install" in cli("diff", before, after, "--fail-on", "grants", "--json", expect=None).out
    assert agentpack.diff(before, after).widened_grants


def test_help_groups_the_commands(cli):
    sections = {part.partition(":\n")[0]: part for part in cli("--help").out.split("\n\n")}
    for title, command in {"Use": "list", "Publish": "build", "Review": "diff", "Administer": "trust"}.items():
        assert f"\n  {command} " in sections[title]
    assert "completion" in sections["More"]
    first = [line.split()[0] for line in sections["Start here"].splitlines()[1:]]
    assert first == ["add", "install", "update", "audit", "release"]
