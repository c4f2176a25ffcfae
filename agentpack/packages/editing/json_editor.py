"""Entries in JSON, also with comments and trailing commas. Each way of adding has a way of removing that undoes it."""

import json
import re

from agentpack.core.jsondata import JsonObject
from agentpack.packages.editing.editor import Key, is_item, line_start, nested, refusal
from agentpack.packages.editing.json_layout import Member, Place, comments_in, read_layout

# What is added to a file that has no value. The odd spaces tell it from a person's own `{}`, which has to stay.
_ADDED_ROOT = "{}\t \t\n"
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r'\n([ \t]+)"')
_LINE_END = re.compile(r"[ \t\r]*\n")
_COMMA_AND_LINE_END = re.compile(r"[ \t]*,?[ \t\r]*\n")


class JsonEditor:
    new_file = b"{}\n"

    def read(self, text: str, key: Key) -> JsonObject:
        layout = read_layout(text)
        if not isinstance(layout.data, dict):
            raise refusal("the top level of this file is not an object", "correct it, or remove the file")
        if layout.has_value:
            layout.find(key)
        return layout.data

    def set(self, text: str, key: Key, value: object) -> str:
        if not read_layout(text).has_value:
            text += _ADDED_ROOT
        place = read_layout(text).find(key)
        if place.entry is not None:
            return _replaced(text, place.entry, value)
        value = nested(place.rest[1:], value)
        if place.members:
            return _added_last(text, place, value)
        return _added_first(text, place, value)

    def comments(self, text: str) -> list[str]:
        return comments_in(text)

    def remove(self, text: str, key: Key) -> str:
        place = read_layout(text).find(key)
        if place.entry is None:
            return text
        edited = _removed(text, place, place.entry)
        if place.owner is None and edited[place.brace :] == _ADDED_ROOT:
            return edited[: place.brace]
        return edited


def _replaced(text: str, entry: Member, value: object) -> str:
    if _starts_line(text, entry.start):
        written = _on_lines(text, value, _indent_at(text, entry.start))
    else:
        written = _inline(value, is_spaced=text[entry.value_start - 1] == " ")
    return text[: entry.value_start] + written + text[entry.end :]


def _added_first(text: str, place: Place, value: object) -> str:
    """Whatever stood between the braces stays, after the new member."""
    label = _label(place)
    inside = place.brace + 1
    if place.owner is not None and not _starts_line(text, place.owner.start):
        return f"{text[:inside]}{label}{_inline(value)}{text[inside:]}"
    outer = _indent_at(text, place.brace)
    indent = outer + _indent_step(text)
    if text[inside] in "\r\n":
        outer = ""
    return f"{text[:inside]}\n{indent}{label}{_on_lines(text, value, indent)}\n{outer}{text[inside:]}"


def _added_last(text: str, place: Place, value: object) -> str:
    last = place.members[-1]
    after_last = last.end if last.comma is None else last.comma + 1
    line_end = _LINE_END.match(read_layout(text).without_comments, after_last)
    if line_end is None or not _starts_line(text, last.start):
        is_spaced = text[last.value_start - 1] in " ["
        space = " " if is_spaced else ""
        return (
            f"{text[: last.end]},{space}{_label(place, space)}{_inline(value, is_spaced=is_spaced)}{text[last.end :]}"
        )
    indent = _indent_at(text, last.start)
    member = f"{indent}{_label(place)}{_on_lines(text, value, indent)}"
    at = line_end.end()
    if last.comma is not None:
        return f"{text[:at]}{member},\n{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{member}\n{text[at:]}"


def _removed(text: str, place: Place, entry: Member) -> str:
    index = place.members.index(entry)
    previous_comma = place.members[index - 1].comma if index else None
    start, end = entry.start, entry.end
    comma = entry.comma
    line_end = _COMMA_AND_LINE_END.match(text, end)
    if not _starts_line(text, start):
        if previous_comma is not None:
            comma = previous_comma
            start = len(text[:start].rstrip(" \t"))
        elif comma is not None:
            # The space after the comma goes with it.
            return text[:start] + text[end:comma] + text[comma + 1 :].removeprefix(" ")
    elif line_end is not None:
        start, end = line_start(text, start), line_end.end()
        if len(place.members) == 1 and text[place.brace + 1 : start] in ("\n", "\r\n"):
            start = place.brace + 1
            outer = _indent_at(text, place.brace)
            if text.startswith(outer, end):
                end += len(outer)
    if comma is None:
        comma = previous_comma
    if comma is None or start <= comma < end:
        return text[:start] + text[end:]
    if comma < start:
        return text[:comma] + text[comma + 1 : start] + text[end:]
    return text[:start] + text[end:comma] + text[comma + 1 :]


def _label(place: Place, space: str = " ") -> str:
    """What stands before the new member's value."""
    return "" if is_item(place.rest[:1]) else f"{_inline(place.rest[0])}:{space}"


def _inline(value: object, *, is_spaced: bool = True) -> str:
    separators = (", ", ": ") if is_spaced else (",", ":")
    return json.dumps(value, ensure_ascii=False, separators=separators)


def _on_lines(text: str, value: object, indent: str) -> str:
    return json.dumps(value, ensure_ascii=False, indent=_indent_step(text)).replace("\n", "\n" + indent)


def _indent_step(text: str) -> str:
    found = _FIRST_INDENT.search(read_layout(text).without_comments)
    return found[1] if found else "  "


def _indent_at(text: str, position: int) -> str:
    found = _INDENT.match(text, line_start(text, position))
    assert found is not None
    return found[0]


def _starts_line(text: str, position: int) -> bool:
    return line_start(text, position) + len(_indent_at(text, position)) == position
