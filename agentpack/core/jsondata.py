"""JSON that machines write: read strictly, so that no two parsers can disagree about it."""

import json
import math
from collections.abc import Iterator
from typing import Any, NoReturn

import rfc8785

from agentpack.core import limits

JsonObject = dict[str, Any]
Pointer = tuple[str | int, ...]


def parse_object(data: bytes) -> JsonObject:
    """Parse a UTF-8 JSON object. Repeated keys, NaN and deep nesting raise `ValueError`."""
    # A parsed value takes some 70 bytes, so `[[],[],...]` would take 25 times its size.
    if sum(map(data.count, (b",", b"[", b"{"))) > len(data) // 10 + limits.DOCUMENT_VALUES.value:
        raise ValueError("it holds too many values for its size")
    try:
        value = json.loads(
            data.decode(), object_pairs_hook=_without_repeats, parse_constant=_refuse, parse_float=_finite
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    _check_depth(value)
    return value


def canonical(value: Any) -> bytes:
    """The RFC 8785 form. A value that has none, such as a huge integer, raises `ValueError`."""

    return rfc8785.dumps(value)


def as_object(value: object) -> JsonObject:
    """`value` if it is an object, else an empty one: for documents whose shape is not guaranteed."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects_in(value: object) -> list[JsonObject]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def texts_in(value: object) -> list[str]:
    """The strings of a list, or the one string that stands in its place."""
    if isinstance(value, str):
        return [value]
    return [item for item in as_list(value) if isinstance(item, str)]


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or `None` as soon as a step is missing."""
    for key in keys:
        value = as_object(value).get(key)
    return value


def without_none(members: JsonObject) -> JsonObject:
    """Without the members that are `None`."""
    return {key: value for key, value in members.items() if value is not None}


def pick(value: object, *keys: str) -> JsonObject:
    return without_none({key: dig(value, key) for key in keys})


def leaves(value: Any, pointer: Pointer = ()) -> Iterator[tuple[Pointer, Any]]:
    """Every scalar, with the keys and indexes that lead to it."""
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            yield from leaves(child, (*pointer, key))
    else:
        yield pointer, value


def select(value: Any, pattern: str, pointer: Pointer = ()) -> Iterator[tuple[Pointer, Any]]:
    """The values at a dotted `pattern` in which `*` is any item or member, such as `triggers.*.cron`."""
    step, _, rest = pattern.partition(".")
    if not step:
        yield pointer, value
    elif step == "*":
        children = value.items() if isinstance(value, dict) else enumerate(as_list(value))
        for key, child in children:
            yield from select(child, rest, (*pointer, key))
    elif step in as_object(value):
        yield from select(value[step], rest, (*pointer, step))


def select_texts(value: Any, pattern: str) -> Iterator[tuple[Pointer, str]]:
    return ((pointer, found) for pointer, found in select(value, pattern) if isinstance(found, str))


def dotted(pointer: Pointer) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in pointer).removeprefix(".")


def pretty(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("it gives a key twice")
    return members


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text[:20]} is not a JSON number")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse(text)


def _check_depth(value: JsonObject) -> None:
    level: list[Any] = [value]
    for _ in range(limits.DEPTH.value):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise ValueError(f"it is nested more than {limits.DEPTH.value} levels deep")
