"""Entries in TOML."""

from agentpack.core.jsondata import JsonObject
from agentpack.core.toml_edit import comments_in, edit_entry
from agentpack.packages.editing.editor import Key, parse, refuse_odd_line_ends


class TomlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        refuse_odd_line_ends(text, r"\r(?!\n)")
        data = parse(text, "toml")
        assert isinstance(data, dict)
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        return edit_entry(text, key, value)

    def comments(self, text: str) -> list[str]:
        return comments_in(text)

    def remove(self, text: str, key: Key) -> str:
        return edit_entry(text, key, None)
