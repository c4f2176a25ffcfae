"""Entries in TOML."""

from agentpack.core.jsondata import JsonObject, dig
from agentpack.packages.editing.editor import Key, dotted, parse, refusal


class TomlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        data = parse(text, "toml")
        assert isinstance(data, dict)
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        if isinstance(value, dict):
            return _set_table(text, key, value)
        if len(key) == 1:
            raise refusal(f"{dotted(key)} is not a table and lies in none", "set it by hand")
        parent = dig(self.read(text, key), *key[:-1]) or {}
        return _set_table(text, key[:-1], parent | {key[-1]: value})

    def remove(self, text: str, key: Key) -> str:
        return _set_table(text, key, None)


def _set_table(text: str, key: Key, table: JsonObject | None) -> str:
    from agentpack.core.toml_edit import set_table  # Slow to load, and reading does not need it.

    return set_table(text, key, table)
