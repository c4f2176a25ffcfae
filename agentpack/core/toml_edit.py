"""Changes one table of a TOML file that a person also edits, keeping their comments and layout."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress

from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, dig
from agentpack.core.toml_text import append_item, remove_entry, set_entry, set_member

TableName = tuple[str, ...]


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
    for edited in _attempts(text, name, table):
        with suppress(tomllib.TOMLDecodeError):
            if _without_empty(_read(edited), name[:-1]) == _without_empty(wanted, name[:-1]):
                return edited
    message = f"[{'.'.join(name)}] cannot be changed without changing something else in its file"
    raise CheckFailed.of("syntax", message, hint="write that table under a header of its own, or edit it by hand")


def _attempts(text: str, name: TableName, table: JsonObject | None) -> Iterator[str]:
    """The edits that may do, gentlest first."""
    if table is None:
        yield remove_entry(text, name)
        return
    old = dig(_read(text), *name)
    if isinstance(old, dict):
        yield _updated(text, name, old, table)
        yield set_entry(text, name, table)
    yield set_entry(remove_entry(text, name), name, table)


def _updated(text: str, name: TableName, old: JsonObject, table: JsonObject) -> str:
    """Touches only the members that differ."""
    for key in old.keys() - table.keys():
        text = remove_entry(text, (*name, key))
    for key, value in table.items():
        if old.get(key) == value:
            continue
        appended = None
        if isinstance(value, list) and value[:-1] == old.get(key):
            appended = append_item(text, (*name, key), value[-1])
        text = appended or set_member(text, (*name, key), value)
    return text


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
