"""Targets for the files that installing reads and edits."""

import tomllib
from contextlib import suppress
from functools import partial

import agentpack
from agentpack.core.jsondata import dig
from agentpack.core.toml_edit import set_table
from agentpack.packages import lock, wanted
from agentpack.packages.editing import read_entry, remove_entry, set_entry
from agentpack.packages.receipt import Bounds, parse_receipt
from tests.fuzz.seeds import ROOT, Targets, files

_GOLDEN = ROOT / "tests/golden/packages-v1"
_BOUNDS = Bounds(is_user=False)
_SERVER = {"command": "npx", "args": ["-y", "a: b"], "env": {"A": "1"}}
_TOML = b'''# Ours.
a.b = [1, {c = 'd'}]  # Kept.
[servers]
other = {command = """x
y"""}
[servers."b.c"]
[[list]]
x = 1979-05-27
'''


def package_lock(data: bytes) -> None:
    try:
        packages = lock.parse_lock("agentpack.lock", data)
    except agentpack.CheckFailed:
        return
    written = lock.lock_bytes(packages)
    assert lock.lock_bytes(lock.parse_lock("agentpack.lock", written)) == written


def receipt(data: bytes) -> None:
    try:
        parsed = parse_receipt(data, _BOUNDS)
    except agentpack.CheckFailed:
        return
    assert parse_receipt(parsed.to_bytes(), _BOUNDS) == parsed


def wanted_packages(data: bytes) -> None:
    package = wanted.WantedPackage("new", "registry.example.com/team/new", "^1")
    with suppress(agentpack.CheckFailed):
        before = wanted._parse("agentpack.toml", data)
        added = wanted.with_package(before, package)
        assert added.packages == {**before.packages, "new": package}
        for name in added.packages:
            assert wanted.without_package(added, name).packages.keys() == added.packages.keys() - {name}


def editor(file: str, key: tuple[str, ...], value: object, data: bytes) -> None:
    """Setting an entry, and then removing it and the parents that it brought, leaves nothing of it."""
    try:
        absent = [key[:depth] for depth in range(len(key), 0, -1) if read_entry(file, data, key[:depth]) is None]
        edited = set_entry(file, data, key, value)
    except agentpack.CheckFailed:
        return
    assert read_entry(file, edited, key) == value
    for brought in absent:
        edited = remove_entry(file, edited, brought)
        assert read_entry(file, edited, brought) is None
    may_be_respaced = file.endswith(".toml")
    assert not absent or may_be_respaced or edited == data, f"{data!r} became {edited!r}"


def toml_table(data: bytes) -> None:
    text, name = data.decode(errors="replace"), ("servers", "other")
    # Callers have read the file, and checked that the parent is a table.
    try:
        parent = tomllib.loads(text).get("servers", {})
    except (ValueError, RecursionError):
        return
    for table in (_SERVER, None) if isinstance(parent, dict) else ():
        with suppress(agentpack.CheckFailed):
            assert dig(tomllib.loads(set_table(text, name, table)), *name) == table


TARGETS: Targets = {
    "package-lock": (package_lock, files(_GOLDEN, "agentpack.lock")),
    "receipt": (receipt, files(_GOLDEN, "receipt.json")),
    "wanted": (wanted_packages, [*files(_GOLDEN, "agentpack.toml"), b'packages.a = {source = "a.example.com/b"}\n']),
    "json-editor": (
        partial(editor, "a.json", ("servers", "new"), _SERVER),
        [b'{\n  // Ours.\n  "servers": {\n    "a": [1], /* b */\n  },\n  "c": null\n}\n', b'{"servers":{}}', b"{}\r\n"],
    ),
    "yaml-editor": (
        partial(editor, "a.yaml", ("servers", "new"), _SERVER),
        [b"# Ours.\nservers:\n  a: &a\n    b: |\n      c\n  # d\ne: [*a]\n", b"---\nservers: {}\n...\n", b"a: 1\r\n"],
    ),
    "toml-editor": (partial(editor, "a.toml", ("servers", "new"), _SERVER), [_TOML, b"servers = {a = 1}\r\n", b"a=1"]),
    "gitignore-editor": (
        partial(editor, ".gitignore", ("agentpack",), ["/a", "/b"]),
        [b"dist/\n\n# BEGIN agentpack\n/c\n# END agentpack\n*.log", b"a\r\n\r\n", b"\xef\xbb\xbfa"],
    ),
    "toml-table": (toml_table, [_TOML, b"[servers.other]\r\nargs = [\r\n  '-y', # a\r\n]\r\nenv.B = 1"]),
}
