"""Where the members of a JSON object lie in its text.

A settings file may be many megabytes, which is more than `core.documents` takes. So comments and trailing commas are
overwritten with spaces, and the standard parser does the reading.
"""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from agentpack.core.errors import CheckFailed
from agentpack.packages.editing.editor import Key, is_item, item_name, line_number, parse, refusal, repeated

# NaN is kept as text, as it would never equal itself.
_DECODER = json.JSONDecoder(strict=False, parse_constant=str)
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"((?:[^\"/]++|{_STRING})*+)(//[^\r\n]*+|/\*(?s:.*?)\*/|)")
# A comma straight after a bracket trails nothing, and stays for the parser to refuse.
_TRAILING_COMMA = re.compile(rf"((?:[^\",\[{{]++|[\[{{](?:\s*+,)?|{_STRING}|,(?!\s*+[\]}}]))*+)(,?)")
_SPACE = re.compile(r"[ \t\r\n]*+")


class Member(NamedTuple):
    name: str
    start: int
    value_start: int
    end: int
    # The position of the comma after it.
    comma: int | None


class Place(NamedTuple):
    """The innermost object, or list, on the way to a key."""

    brace: int
    members: list[Member]
    # The member whose value this object is. `None` at the top level.
    owner: Member | None
    # The part of the key that lies inside this object.
    rest: Key
    # The member that the key names, if it is there.
    entry: Member | None


class Layout(NamedTuple):
    data: Any
    # Both are as long as the text.
    without_comments: str
    standard: str

    @property
    def has_value(self) -> bool:
        return _skip_space(self.standard, 0) < len(self.standard)

    def find(self, key: Key) -> Place:
        brace = _skip_space(self.standard, 0)
        owner = None
        depth = 0
        while True:
            members = self._members(brace)
            named = [member for member in members if member.name == key[depth]]
            if len(named) > 1 and not is_item(key[: depth + 1]):
                raise repeated(key[: depth + 1], line_number(self.standard, named[1].start))
            if not named:
                return Place(brace, members, owner, key[depth:], None)
            if depth == len(key) - 1 or self.standard[named[0].value_start] not in "{[":
                return Place(brace, members, owner, key[depth:], named[0])
            owner = named[0]
            brace = owner.value_start
            depth += 1

    def _members(self, brace: int) -> list[Member]:
        text = self.standard
        members: list[Member] = []
        start = _skip_space(text, brace + 1)
        while text[start] not in "}]":
            if text[brace] == "[":
                item, end = _DECODER.raw_decode(text, start)
                name, value_start = item_name(item), start
            else:
                name, name_end = _DECODER.raw_decode(text, start)
                colon = _skip_space(text, name_end)
                value_start = _skip_space(text, colon + 1)
                _, end = _DECODER.raw_decode(text, value_start)
            after = _skip_space(self.without_comments, end)
            if self.without_comments[after] != ",":
                return [*members, Member(name, start, value_start, end, None)]
            members.append(Member(name, start, value_start, end, after))
            start = _skip_space(text, after + 1)
        return members


# One edit reads the same text several times.
@lru_cache(maxsize=2)
def read_layout(text: str) -> Layout:
    with suppress(ValueError, RecursionError):
        return Layout(_DECODER.decode(text), text, text)
    without_comments = _COMMENT.sub(_blank_out, text)
    if _SPACE.fullmatch(without_comments):
        return Layout({}, without_comments, without_comments)
    standard = _TRAILING_COMMA.sub(_blank_out, without_comments)
    try:
        return Layout(_DECODER.decode(standard), without_comments, standard)
    except json.JSONDecodeError as cause:
        raise _syntax_error(text, line_number(text, cause.pos)) from None
    except (ValueError, RecursionError):
        raise refusal("this JSON is nested too deeply, or has too long a number", "correct it") from None


def comments_in(text: str) -> list[str]:
    return [found[2] for found in _COMMENT.finditer(text) if found[2]]


def _syntax_error(text: str, line: int) -> CheckFailed:
    """The slower reader gives better advice, for a file that is within its limits."""
    try:
        parse(text, "json")
    except CheckFailed as failure:
        if failure.findings[0].code == "syntax":
            return failure
    return refusal("this file is not valid JSON", "look for a missing comma, quote or bracket, or an odd space", line)


def _blank_out(found: re.Match[str]) -> str:
    return found[1] + " " * len(found[2])


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    assert found is not None
    return found.end()
