"""Entries in TOML.

The text is cut and joined directly. `core.toml_edit` goes through tomlkit, which may reorder tables and respace others.
"""

import json
import re

from agentpack.core.jsondata import JsonObject
from agentpack.packages.editing.editor import Key, line_start, nested, parse
from agentpack.packages.editing.toml_layout import Statement, inline_members, statements

_BARE = re.compile(r"[A-Za-z0-9_-]+")


class TomlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        data = parse(text, "toml")
        assert isinstance(data, dict)
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        found = list(statements(text))
        if holder := _holder(found, key):
            return _set_inline(text, holder, key, value)
        own = _within(found, key)
        without = _without(text, own)
        if not isinstance(value, dict):
            return _with_assignment(without, key, value)
        if own and own[0].value_start is None:
            return _with_table(without, _start_with_blank_line(text, own[0]), key, value)
        return _with_table(without, len(without), key, value)

    def remove(self, text: str, key: Key) -> str:
        found = list(statements(text))
        holder = _holder(found, key)
        if holder is not None and holder.key != key:
            return _remove_inline(text, holder, key)
        return _without(text, _within(found, key))


def _holder(found: list[Statement], key: Key) -> Statement | None:
    """The assignment whose value is the entry, or holds it."""
    assignments = (each for each in found if each.value_start is not None)
    return next((each for each in assignments if each.key == key[: len(each.key)]), None)


def _within(found: list[Statement], key: Key) -> list[Statement]:
    return [each for each in found if each.key[: len(key)] == key]


def _without(text: str, unwanted: list[Statement]) -> str:
    for statement in reversed(unwanted):
        text = text[: _start_with_blank_line(text, statement)] + text[text.index("\n", statement.end) + 1 :]
    return text


def _start_with_blank_line(text: str, statement: Statement) -> int:
    """A header comes and goes with the blank line above it."""
    start = line_start(text, statement.start)
    if statement.value_start is None and ("\n" + text[:start]).endswith("\n\n"):
        return start - 1
    return start


def _with_table(text: str, at: int, key: Key, table: JsonObject) -> str:
    lines = [f"[{_dotted(key)}]\n", *(f"{_assignment((name,), value)}\n" for name, value in table.items())]
    if at:
        lines.insert(0, "\n")
    return text[:at] + "".join(lines) + text[at:]


def _with_assignment(text: str, key: Key, value: object) -> str:
    line = _assignment(key[-1:], value) + "\n"
    if len(key) == 1:
        return line + text
    for statement in statements(text):
        if statement.key == key[:-1]:
            at = text.index("\n", statement.end) + 1
            return text[:at] + line + text[at:]
    return _with_table(text, len(text), key[:-1], {key[-1]: value})


def _set_inline(text: str, holder: Statement, key: Key, value: object) -> str:
    assert holder.value_start is not None
    rest = key[len(holder.key) :]
    if not rest:
        return text[: holder.value_start] + _value(value) + text[holder.end :]
    members = inline_members(text, holder.value_start, holder.end)
    if inner := _holder(members, rest):
        return _set_inline(text, inner, rest, value)
    added = _assignment(rest[:1], nested(rest[1:], value))
    if members:
        return f"{text[: members[-1].end]}, {added}{text[members[-1].end :]}"
    inside = holder.value_start + 1
    return text[:inside] + added + text[inside:]


def _remove_inline(text: str, holder: Statement, key: Key) -> str:
    assert holder.value_start is not None
    rest = key[len(holder.key) :]
    members = inline_members(text, holder.value_start, holder.end)
    inner = _holder(members, rest)
    if inner is None:
        return text  # Spread over dotted keys: the check of the result refuses this.
    if inner.key != rest:
        return _remove_inline(text, inner, rest)
    index = members.index(inner)
    if index > 0:
        return text[: members[index - 1].end] + text[inner.end :]
    if len(members) > 1:
        return text[: inner.start] + text[members[1].start :]
    return text[: inner.start] + text[inner.end :]


def _assignment(key: Key, value: object) -> str:
    return f"{_dotted(key)} = {_value(value)}"


def _dotted(key: Key) -> str:
    return ".".join(name if _BARE.fullmatch(name) else _value(name) for name in key)


def _value(value: object) -> str:
    if value and isinstance(value, dict):
        return "{ " + ", ".join(_assignment((name,), member) for name, member in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    # TOML writes scalars as JSON does, except that it also escapes DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
