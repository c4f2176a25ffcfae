"""Sets and removes entries of valid TOML by cutting and joining its text. The caller must check the result.

tomlkit, the usual library for this, reorders and respaces tables that an edit does not touch.
All text here is empty or ends with a line end.
"""

import json
import re

from agentpack.core.jsondata import JsonObject
from agentpack.core.toml_layout import Key, Statement, array_items, inline_members, statements

_BARE = re.compile(r"[A-Za-z0-9_-]+")


def set_entry(text: str, key: Key, value: object) -> str:
    """A table gets a header of its own, unless it lies in an inline table."""
    found = list(statements(text))
    if not isinstance(value, dict) or _holder(found, key):
        return set_member(text, key, value)
    own = _within(found, key)
    without = _without(text, own)
    if own and own[0].value_start is None:
        return _with_table(without, _start_with_blank_line(text, own[0]), key, value)
    return _with_table(without, len(without), key, value)


def set_member(text: str, key: Key, value: object) -> str:
    """As `name = value`, whatever the value is."""
    found = list(statements(text))
    if holder := _holder(found, key):
        return _set_inline(text, holder, key, value)
    return _with_assignment(_without(text, _within(found, key)), key, value)


def append_item(text: str, key: Key, item: object) -> str | None:
    """After the last item of an array, and laid out as that is. `None` if there is no such assignment or item."""
    holder = _holder(list(statements(text)), key)
    if holder is None or holder.key != key or holder.value_start is None:
        return None
    items = array_items(text, holder.value_start, holder.end)
    if not items:
        return None
    start, end = items[-1]
    indent = text[_line_start(text, start) : start]
    next_line = text.index("\n", end) + 1
    if indent.strip() or next_line > holder.end:
        return f"{text[:end]}, {_value(item)}{text[end:]}"
    comma = "" if text[end:].lstrip().startswith(",") else ","
    return f"{text[:end]}{comma}{text[end:next_line]}{indent}{_value(item)},\n{text[next_line:]}"


def remove_entry(text: str, key: Key) -> str:
    found = list(statements(text))
    holder = _holder(found, key)
    if holder is None or holder.key == key:
        return _without(text, _within(found, key))
    # In an inline table, dotted keys may spread one entry over several members.
    edited = _remove_inline(text, holder, key)
    return text if edited == text else remove_entry(edited, key)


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
    start = _line_start(text, statement.start)
    if statement.value_start is None and ("\n" + text[:start]).endswith("\n\n"):
        return start - 1
    return start


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _with_table(text: str, at: int, key: Key, table: JsonObject) -> str:
    lines = [f"[{_dotted(key)}]\n", *(f"{_assignment((name,), value)}\n" for name, value in table.items())]
    if at:
        lines.insert(0, "\n")
    return text[:at] + "".join(lines) + text[at:]


def _with_assignment(text: str, key: Key, value: object) -> str:
    """After the last assignment under the parent's header, as a comment below that is about whatever follows."""
    line = _assignment(key[-1:], value) + "\n"
    if len(key) == 1:
        return line + text
    last = None
    for statement in statements(text):
        is_header = statement.value_start is None
        if is_header and last is not None:
            break
        if last is not None or (is_header and statement.key == key[:-1]):
            last = statement
    if last is None:
        return _with_table(text, len(text), key[:-1], {key[-1]: value})
    at = text.index("\n", last.end) + 1
    return text[:at] + line + text[at:]


def _set_inline(text: str, holder: Statement, key: Key, value: object) -> str:
    assert holder.value_start is not None
    rest = key[len(holder.key) :]
    if not rest:
        return text[: holder.value_start] + _value(value) + text[holder.end :]
    members = inline_members(text, holder.value_start, holder.end)
    if inner := _holder(members, rest):
        return _set_inline(text, inner, rest, value)
    added = _assignment(rest, value)
    if members:
        return f"{text[: members[-1].end]}, {added}{text[members[-1].end :]}"
    inside = holder.value_start + 1
    return text[:inside] + added + text[inside:]


def _remove_inline(text: str, holder: Statement, key: Key) -> str:
    assert holder.value_start is not None
    rest = key[len(holder.key) :]
    members = inline_members(text, holder.value_start, holder.end)
    inner = _holder(members, rest) or next(iter(_within(members, rest)), None)
    if inner is None:
        return text
    if len(inner.key) < len(rest):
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
    return ".".join(name if _BARE.fullmatch(name) else _scalar(name) for name in key)


def _value(value: object) -> str:
    if value and isinstance(value, dict):
        return "{ " + ", ".join(_assignment((name,), member) for name, member in value.items()) + " }"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "[\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
    if isinstance(value, str) and value.endswith("\n"):
        return '"""\n' + "\n".join(_scalar(line)[1:-1] for line in value.split("\n")) + '"""'
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return _scalar(value)


def _scalar(value: object) -> str:
    # TOML writes scalars as JSON does, except that it also escapes DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
