"""Changes one table of a TOML file that a person also edits, and keeps their comments."""

import re
import tomllib
from contextlib import suppress

import tomli_w

from agentpack.core.documents.toml_reader import table_header
from agentpack.core.jsondata import JsonObject


def set_table(text: str, name: tuple[str, ...], table: JsonObject | None) -> str:
    """`text` with the table `name` replaced, added or (for `None`) removed."""
    wanted = tomllib.loads(text)
    parent = wanted
    for key in name[:-1]:
        parent = parent.setdefault(key, {})
    parent.pop(name[-1], None)
    addition = ""
    if table is not None:
        parent[name[-1]] = table
        for key in reversed(name):
            table = {key: table}
        addition = _dumps(table)

    spliced = "\n\n".join(part for part in (_without(text, name).strip(), addition.strip()) if part) + "\n"
    with suppress(tomllib.TOMLDecodeError):
        if _pruned(tomllib.loads(spliced)) == _pruned(wanted):
            return spliced
    # The table was written inline or with dotted keys, so the whole file has to be written anew.
    return "".join(re.findall(r"(?m)^[ \t]*#.*\n", text)) + _dumps(wanted)


def _dumps(data: JsonObject) -> str:
    return tomli_w.dumps(data, multiline_strings=True)


def _without(text: str, name: tuple[str, ...]) -> str:
    kept, inside = [], False
    for line in text.split("\n"):
        if (header := table_header(line)) is not None:
            inside = header[: len(name)] == name
        if not inside or line.lstrip().startswith("#"):
            kept.append(line)
    return "\n".join(kept)


def _pruned(data: JsonObject) -> JsonObject:
    return {key: value for key, value in data.items() if value != {}}
