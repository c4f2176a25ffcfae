"""TOML, with dates as text and the lines of its keys."""

import datetime
import math
import re
import tomllib
from collections import Counter
from typing import Any

from agentpack.core import limits
from agentpack.core.documents.document import Document, Recorder, syntax_error
from agentpack.core.jsondata import Pointer

_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_KEY = rf"{_PART}(?:[ \t]*+\.[ \t]*+{_PART})*+"
_HEADER = re.compile(rf"\s*\[\[?\s*({_KEY})\s*\]\]?\s*(?:#.*)?")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")


def read_toml(path: str, text: str) -> Document:
    # tomllib takes quadratic memory on a long dotted key.
    if _has_key_with_dots(text, limits.DEPTH.value):
        raise limits.DEPTH.exceeded(path)
    if sum(map(text.count, ",=[")) > 3 * limits.DOCUMENT_VALUES.value:
        raise limits.DOCUMENT_VALUES.exceeded(path)
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise limits.DEPTH.exceeded(path) from None
    except ValueError as cause:
        message, _, place = str(cause).partition(" (at ")
        number = re.search(r"[0-9]+", place)
        line = int(number[0]) if number else text.count("\n") + 1
        hint = "give each key once, and put text in plain double quotes"
        raise syntax_error(path, line, f"not valid TOML: {message}", hint) from None
    recorder = Recorder(path)
    recorder.document.data = _convert(data, (), 1, _key_lines(text), recorder)
    return recorder.document


def _has_key_with_dots(text: str, dots: int) -> bool:
    if text.count(".") < dots:
        return False
    return re.search(rf"(?m)(?:^|[\[{{,])[ \t]*+(?:{_PART}[ \t]*+\.[ \t]*+){{{dots}}}", text) is not None


def _table_header(line: str) -> tuple[str, ...] | None:
    found = _HEADER.fullmatch(line)
    return _parts(found[1]) if found else None


def _parts(key: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key))


def _key_lines(text: str) -> dict[Pointer, int]:
    """Good enough to point at a line: tomllib has settled what the text means."""
    lines: dict[Pointer, int] = {}
    arrays: Counter[Pointer] = Counter()
    table: Pointer = ()
    for number, line in enumerate(text.split("\n"), 1):
        if (header := _table_header(line)) is not None:
            table = ()
            for depth, part in enumerate(header, 1):
                table = (*table, part)
                lines.setdefault(table, number)
                if depth == len(header) and line.lstrip().startswith("[["):
                    arrays[table] += 1
                if arrays[table]:
                    table = (*table, arrays[table] - 1)
            lines.setdefault(table, number)
        elif assignment := _ASSIGNMENT.match(line):
            parts = _parts(assignment[1])
            for depth in range(1, len(parts) + 1):
                lines.setdefault((*table, *parts[:depth]), number)
    return lines


def _convert(value: Any, pointer: Pointer, line: int, lines: dict[Pointer, int], recorder: Recorder) -> Any:
    line = lines.get(pointer, line)
    recorder.note(pointer, line)
    if isinstance(value, dict):
        return {key: _convert(item, (*pointer, key), line, lines, recorder) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert(item, (*pointer, at), line, lines, recorder) for at, item in enumerate(value)]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # `nan` would pass every comparison with a ceiling.
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
