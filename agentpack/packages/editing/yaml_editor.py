"""Entries in YAML block mappings."""

import json
import re
import sys

import yaml

from agentpack.core.jsondata import JsonObject
from agentpack.packages.editing.editor import Key, line_start, nested, parse, refuse_odd_line_ends
from agentpack.packages.editing.yaml_layout import Entry, Node, Place, find

# `{}` or `null` cannot stand above entries. It becomes a comment, and comes back when the last entry goes.
_WAS = "# was "
_COMMENTED_OUT = re.compile(rf"{_WAS}(?=(?:\{{ *\}}|~|null|Null|NULL)(?:[ \t]+#.*)?[ \t\r]*$)", re.MULTILINE)
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null|nan|inf|infinity)\Z)[A-Za-z][A-Za-z0-9_./-]*")
_FIRST_INDENT = re.compile(r"^[^\s#].*:[ \t\r]*\n( +)[^\s#-]", re.MULTILINE)

_OUR_NOTE = re.compile(r"^# was (\{\s*\}|null|Null|NULL|~)\s*")
_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|(?<!\S)(#[^\r\n]*)""")


class YamlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        refuse_odd_line_ends(text, r"\r(?!\n)|[\x85\u2028\u2029]")
        data = parse(text, "yaml") or {}
        find(text, key)
        assert isinstance(data, dict)
        # A name with nothing under it is an emptied mapping.
        parent = data
        for name in key:
            if not isinstance(parent, dict) or name not in parent:
                break
            if parent[name] is None:
                parent[name] = {}
            parent = parent[name]
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        place = find(text, key)
        found = _FIRST_INDENT.search(text)
        step = found[1] if found else "  "
        lines = _written(place.rest[0], nested(place.rest[1:], value), _indent(place, step), step)
        if place.entry is not None:
            start, end = _span(text, place.entry)
            return text[:start] + lines + text[end:]
        mapping = place.mapping
        if mapping is None or (place.owner is None and mapping.start == mapping.end):
            return text + lines
        at = _next_line(text, mapping.end)
        if mapping.is_empty and mapping.start < mapping.end:
            return text[: mapping.start] + _WAS + text[mapping.start : at] + lines + text[at:]
        return text[:at] + lines + text[at:]

    def comments(self, text: str) -> list[str]:
        found = (_OUR_NOTE.sub("", comment) for comment in _QUOTED_OR_COMMENT.findall(text))
        return [comment for comment in found if comment]

    def remove(self, text: str, key: Key) -> str:
        place = find(text, key)
        if place.mapping is None or place.entry is None:
            return text
        start, end = _span(text, place.entry)
        before = text[:start]
        if len(place.mapping.entries) == 1:
            above = line_start(text, max(start - 1, 0))
            before = before[:above] + _COMMENTED_OUT.sub("", before[above:], count=1)
        return before + text[end:]


def _indent(place: Place, step: str) -> str:
    if place.mapping is not None and place.mapping.entries:
        return _indent_of(place.mapping.entries[0].key)
    if place.owner is not None:
        return _indent_of(place.owner.key) + step
    return ""


def _indent_of(node: Node) -> str:
    return " " * node.column


def _span(text: str, entry: Entry) -> tuple[int, int]:
    return line_start(text, entry.key.start), _next_line(text, entry.value.end)


def _next_line(text: str, end: int) -> int:
    return text.index("\n", end - 1) + 1


def _written(name: str, value: object, indent: str, step: str) -> str:
    head = f"{indent}{_inline(name)}:"
    if value and isinstance(value, dict):
        return head + "\n" + "".join(_written(inner, member, indent + step, step) for inner, member in value.items())
    if value and isinstance(value, list):
        return head + "\n" + "".join(f"{indent}{step}- {_inline(item)}\n" for item in value)
    return f"{head} {_inline(value)}\n"


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(name)}: {_inline(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    # PyYAML would leave text such as 1e3 unquoted, which a YAML 1.2 reader takes for a number.
    if _PLAIN.fullmatch(value):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")
