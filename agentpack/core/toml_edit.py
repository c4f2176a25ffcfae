"""Changes one entry of a TOML file that a person also edits, keeping their comments and values."""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, Table

from agentpack.core.comments import with_lost_comments
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, dig

Key = tuple[str, ...]

_BARE = re.compile(r"[A-Za-z0-9_-]+")
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}' r"|'''.*?'{3,5}" r'|"(?:[^"\\\n]|\\.)*+"' r"|'[^'\n]*+'|(#[^\r\n]*)", re.DOTALL
)


def set_table(text: str, name: Key, table: JsonObject | None) -> str:
    """`text` with the table `name` replaced, added or (for `None`) removed.

    Raises `CheckFailed` rather than return text that says anything else.
    """
    is_crlf = 0 < text.count("\r\n") == text.count("\n")
    plain = text.replace("\r\n", "\n") if is_crlf else text
    lacks_last_line_end = plain != "" and not plain.endswith("\n")
    if lacks_last_line_end:
        plain += "\n"
    edited = edit_entry(plain, name, table)
    if lacks_last_line_end:
        edited = edited.removesuffix("\n").removesuffix("\r")
    return edited.replace("\n", "\r\n") if is_crlf else edited


def edit_entry(text: str, key: Key, value: object | None) -> str:
    """As `set_table`, for a value of any type, and text that is empty or ends with a line end."""
    wanted = _read(text)
    parent = wanted
    for name in key[:-1]:
        parent = parent.setdefault(name, {})
    if parent.pop(key[-1], None) is None and value is None:
        return text
    if value is not None:
        parent[key[-1]] = value
    for edit in _edits(text, key, value):
        with suppress(tomllib.TOMLDecodeError, TOMLKitError):
            edited = with_lost_comments(text, edit(), comments_in)
            if _without_empty(_read(edited), key[:-1]) == _without_empty(wanted, key[:-1]):
                return edited
    message = f"[{'.'.join(key)}] cannot be changed without changing something else in its file"
    raise CheckFailed.of("syntax", message, hint="write that table under a header of its own, or edit it by hand")


def add_item(text: str, key: Key, item: object) -> str:
    """At the end of the list `key`, which is made if it is missing. The caller checks the result."""
    items = dig(_read(text), *key) or []
    if items and isinstance(item, dict) and _has_header(text, key):
        return _appended(text, key, item, brackets=2)
    return edit_entry(text, key, [*items, item])


def remove_item(text: str, key: Key, index: int) -> str:
    """The caller checks the result."""
    items = dig(_read(text), *key)
    rest = [*items[:index], *items[index + 1 :]]
    if isinstance(items[index], dict):
        # tomlkit would gather the list's tables in one place, so one that `add_item` wrote is cut out.
        edited = text.replace("\n" + _appended("", key, items[index], brackets=2), "", 1)
        with suppress(tomllib.TOMLDecodeError):
            if dig(_read(edited), *key) == rest:
                return edited
    with suppress(TOMLKitError):
        document = tomlkit.parse(text)
        del _parent(document, key)[key[-1]][index]
        edited = document.as_string()
        if (dig(_read(edited), *key) or []) == rest:
            return edited
    return edit_entry(text, key, rest)


def comments_in(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def _edits(text: str, key: Key, value: object | None) -> list[Callable[[], str]]:
    """The edits that may do, gentlest first."""
    if value is None:
        return [lambda: _removed(text, key)]
    if isinstance(value, dict):
        return [
            lambda: _appended(text, key, value),
            lambda: _assigned(text, key, value),
            lambda: _appended(_removed(text, key), key, value),
        ]
    if dig(_read(text), *key[:-1]) is None:
        return [lambda: _appended(text, key[:-1], {key[-1]: value}), lambda: _assigned(text, key, value)]
    return [lambda: _assigned(text, key, value)]


def _appended(text: str, key: Key, table: JsonObject, brackets: int = 1) -> str:
    """At the end of the file: tomlkit would put it between the next table and the comment above that."""
    header = "[" * brackets + _dotted(key) + "]" * brackets
    lines = [f"{header}\n", *(f"{_assignment(name, value)}\n" for name, value in table.items())]
    return (f"{text}\n" if text else "") + "".join(lines)


def _removed(text: str, key: Key) -> str:
    document = tomlkit.parse(text)
    del _parent(document, key)[key[-1]]
    edited = with_lost_comments(text, document.as_string(), comments_in)
    # The file's last table goes with the blank line above it.
    if f"\n{edited}".endswith("\n\n") and text.startswith(f"{edited}["):
        edited = edited.removesuffix("\n")
    # tomlkit also drops the parent's own header if nothing stands under it, though the user wrote it.
    header = f"[{_dotted(key[:-1])}]"
    if header in text.splitlines() and header not in edited.splitlines():
        edited = _appended(edited, key[:-1], {})
    return edited


def _assigned(text: str, key: Key, value: object) -> str:
    """Touches only what differs."""
    old = dig(_read(text), *key)
    if old == value:
        return text
    if isinstance(old, dict) and isinstance(value, dict):
        return _updated(text, key, old, value)
    document = tomlkit.parse(text)
    parent = _parent(document, key)
    if isinstance(value, list) and value[:-1] == old and isinstance(parent[key[-1]], Array):
        parent[key[-1]].append(tomlkit.value(_value(value[-1])))
    else:
        _put(parent, key[-1], value)
    return document.as_string()


def _updated(text: str, key: Key, old: JsonObject, table: JsonObject) -> str:
    for name, member in old.items():
        if name not in table or (member != table[name] and _has_header(text, (*key, name))):
            text = _removed(text, (*key, name))
    for name, member in table.items():
        text = _assigned(text, (*key, name), member)
    return text


def _has_header(text: str, key: Key) -> bool:
    return isinstance(_parent(tomlkit.parse(text), key)[key[-1]], Table | AoT)


def _parent(table: Any, key: Key) -> Any:
    """The table that holds `key`. It is made if it is missing."""
    for name in key[:-1]:
        if name not in table:
            table[name] = tomlkit.inline_table()
        table = table[name]
    return table


def _put(table: Any, name: str, value: object) -> None:
    # tomlkit counts the comments above the next header to this table. A new member goes before them.
    body = table.value.body if isinstance(table, Table) else []
    below = []
    while body and body[-1][0] is None:
        below.append(body.pop())
    table[name] = tomlkit.value(_value(value))
    body.extend(reversed(below))


def _read(text: str) -> JsonObject:
    # `nan` is kept as text, as it would never equal itself.
    return tomllib.loads(text, parse_float=lambda number: number if "nan" in number else float(number))


def _without_empty(data: JsonObject, name: Key) -> JsonObject:
    """A parent that only its members brought about goes with the last of them."""
    if not name or name[0] not in data:
        return data
    inner = _without_empty(data[name[0]], name[1:])
    others = {key: value for key, value in data.items() if key != name[0]}
    return others | {name[0]: inner} if inner else others


def _assignment(name: str, value: object) -> str:
    return f"{_dotted((name,))} = {_value(value)}"


def _dotted(key: Key) -> str:
    return ".".join(name if _BARE.fullmatch(name) else _scalar(name) for name in key)


def _value(value: object) -> str:
    if value and isinstance(value, dict):
        return "{ " + ", ".join(_assignment(name, member) for name, member in value.items()) + " }"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "[\n" + "".join(f"    {_value(item)},\n" for item in value) + "]"
    if isinstance(value, str) and value.endswith("\n"):
        return '"""\n' + "\n".join(_scalar(line)[1:-1] for line in value.split("\n")) + '"""'
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return _scalar(value)


def _scalar(value: object) -> str:
    # tomlkit writes ESC as `\e`, which readers of TOML 1.0 refuse. JSON's spelling is TOML's, once DEL is escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
