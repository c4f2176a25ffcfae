"""Writes TOML, and changes one table of a file that a person also edits, keeping their comments and layout.

Import this module only where a file is written: `tomlkit` is slow to load.
"""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, InlineTable, Item, Table

from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, dig

TableName = tuple[str, ...]


def to_toml(data: JsonObject) -> str:
    """A new document, with a header for each table."""
    return tomlkit.dumps(_as_tables(data)).strip("\n") + "\n"


def set_table(text: str, name: TableName, table: JsonObject | None) -> str:
    """`text` with the table `name` replaced, added or (for `None`) removed.

    Raises `CheckFailed` rather than return text that says anything else.
    """
    is_crlf = 0 < text.count("\r\n") == text.count("\n")
    plain = text.replace("\r\n", "\n") if is_crlf else text
    lacks_last_line_end = plain != "" and not plain.endswith("\n")
    if lacks_last_line_end:
        plain += "\n"
    edited = _checked_edit(plain, name, table)
    if lacks_last_line_end:
        edited = edited.removesuffix("\n").removesuffix("\r")
    return edited.replace("\n", "\r\n") if is_crlf else edited


def _checked_edit(text: str, name: TableName, table: JsonObject | None) -> str:
    wanted = _read(text)
    parent = wanted
    for key in name[:-1]:
        parent = parent.setdefault(key, {})
    parent.pop(name[-1], None)
    if table is not None:
        parent[name[-1]] = table
    with suppress(TOMLKitError, tomllib.TOMLDecodeError):
        for edited in _attempts(text, name, table):
            with suppress(tomllib.TOMLDecodeError):
                if _without_empty(_read(edited), name[:-1]) == _without_empty(wanted, name[:-1]):
                    return edited
    message = f"[{'.'.join(name)}] cannot be changed without changing something else in its file"
    raise CheckFailed.of("syntax", message, hint="write that table under a header of its own, or edit it by hand")


def _attempts(text: str, name: TableName, table: JsonObject | None) -> Iterator[str]:
    """The edits that may do, gentlest first."""
    if table is None:
        yield _removed(text, name)
        return
    if isinstance(dig(_read(text), *name), dict):
        yield _updated(text, name, table)
        text = _removed(text, name)
    yield _appended(text, name, table)
    yield _added_inline(text, name, table)


def _appended(text: str, name: TableName, table: JsonObject) -> str:
    """At the very end, where it cannot come between a comment and the table that the comment is about."""
    for key in reversed(name):
        table = {key: table}
    return f"{text}\n{to_toml(table)}" if text else to_toml(table)


def _added_inline(text: str, name: TableName, table: JsonObject) -> str:
    """For where no later header may extend the parent, as with an inline table."""
    document = tomlkit.parse(text)
    _add_member(_look_up(document, name[:-1]), name[-1], table)
    return document.as_string()


def _updated(text: str, name: TableName, table: JsonObject) -> str:
    """Touches only the members that differ."""
    old = dig(_read(text), *name)
    for key in old:
        is_changed = old[key] != table.get(key)
        if key not in table or (is_changed and _has_header(text, (*name, key))):
            text = _removed(text, (*name, key))
    document = tomlkit.parse(text)
    target = _look_up(document, name)
    for key, value in table.items():
        if key not in target:
            _add_member(target, key, value)
        elif isinstance(target[key], Array) and isinstance(value, list) and value[: len(old[key])] == old[key]:
            target[key].extend(map(_as_value, value[len(old[key]) :]))
        elif old[key] != value:
            target[key] = _as_value(value)
    return document.as_string()


def _has_header(text: str, name: TableName) -> bool:
    return isinstance(_look_up(tomlkit.parse(text), name[:-1]).get(name[-1]), Table | AoT)


def _add_member(target: Any, key: str, value: object) -> None:
    """Above the comments that end the table, as those are about whatever follows."""
    body = target.value.body if isinstance(target, Table) else []
    ending = []
    while body and body[-1][0] is None:
        ending.append(body.pop())
    target[key] = _as_value(value)
    body.extend(reversed(ending))


def _removed(text: str, name: TableName) -> str:
    """tomlkit would delete a table with the comments above the next one. So it is emptied, and its header cut out."""
    document = tomlkit.parse(text)
    mark = os.urandom(16).hex()
    _remove_from(document, name, mark)
    return re.sub(rf"(?m)^(?:\r?\n)?.*{mark}.*\n", "", document.as_string())


def _remove_from(container: Container, name: TableName, mark: str) -> None:
    """An empty `name` stands for everything. A table may be in several pieces, so every entry is looked at."""
    for key, item in list(container.body):
        if key is None or (name and key.key != name[0]):
            continue
        rest = name[1:]
        if isinstance(item, Table | AoT):
            for piece in item.body if isinstance(item, AoT) else [item]:
                _remove_from(piece.value, rest, mark)
                if not rest:
                    piece.comment(mark)
        elif not rest:
            container.remove(key)
        elif isinstance(item, InlineTable):
            _remove_inline(item, rest)


def _remove_inline(table: InlineTable, name: TableName) -> None:
    is_padded = table.as_string().startswith("{ ")
    _look_up(table, name[:-1]).pop(name[-1], None)
    # tomlkit leaves the space that stood before the last member.
    body = table.value.body
    while not is_padded and body and body[-1][0] is None:
        body.pop()


def _look_up(table: Any, name: TableName) -> Any:
    """Adds the tables that are missing on the way."""
    for key in name:
        if key not in table:
            _add_member(table, key, {})
        table = table[key]
    return table


def _as_tables(data: JsonObject) -> JsonObject:
    converted: JsonObject = {}
    for key, value in data.items():
        converted[key] = _as_tables(value) if isinstance(value, dict) else _as_value(value)
    return converted


def _as_value(value: Any) -> Item:
    """What can stand after `key =`."""
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update({key: _as_value(member) for key, member in value.items()})
        return inline
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_as_value, value))
        return array.multiline(any(isinstance(member, dict) for member in value))
    if isinstance(value, str) and "\n" in value:
        escaped = "\n".join(tomlkit.string(line).as_string()[1:-1] for line in value.split("\n"))
        return tomlkit.value(f'"""\n{escaped}"""')
    item: Item = tomlkit.item(value)
    return item


def _read(text: str) -> JsonObject:
    # `nan` is kept as text, as it would never equal itself.
    return tomllib.loads(text, parse_float=lambda number: number if "nan" in number else float(number))


def _without_empty(data: JsonObject, name: TableName) -> JsonObject:
    """A parent that only its members brought about goes with the last of them."""
    if not name or name[0] not in data:
        return data
    inner = _without_empty(data[name[0]], name[1:])
    others = {key: value for key, value in data.items() if key != name[0]}
    return others | {name[0]: inner} if inner else others
