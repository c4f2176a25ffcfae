"""Entries in TOML."""

from agentpack.core.jsondata import JsonObject, dig
from agentpack.core.toml_edit import add_item, comments_in, edit_entry, remove_item
from agentpack.packages.editing.editor import Key, is_item, item_index, parse, refuse_odd_line_ends


class TomlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        refuse_odd_line_ends(text, r"\r(?!\n)")
        data = parse(text, "toml")
        assert isinstance(data, dict)
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        if is_item(key):
            return add_item(text, key[:-1], value)
        return edit_entry(text, key, value)

    def comments(self, text: str) -> list[str]:
        return comments_in(text)

    def remove(self, text: str, key: Key) -> str:
        if not is_item(key):
            return edit_entry(text, key, None)
        index = item_index(dig(self.read(text, key), *key[:-1]), key[-1])
        return text if index is None else remove_item(text, key[:-1], index)
