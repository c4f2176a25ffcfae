"""Entries in TOML."""

import re

from agentpack.core.jsondata import JsonObject
from agentpack.core.toml_text import remove_entry, set_entry
from agentpack.packages.editing.editor import Key, parse, refuse_odd_line_ends

_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}' r"|'''.*?'{3,5}" r'|"(?:[^"\\\n]|\\.)*+"' r"|'[^'\n]*+'|(#[^\r\n]*)", re.DOTALL
)


class TomlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        refuse_odd_line_ends(text, r"\r(?!\n)")
        data = parse(text, "toml")
        assert isinstance(data, dict)
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        return set_entry(text, key, value)

    def comments(self, text: str) -> list[str]:
        return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]

    def remove(self, text: str, key: Key) -> str:
        return remove_entry(text, key)
