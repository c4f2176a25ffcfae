"""Sets and removes one entry in a settings file that other people also edit, and keeps their values and comments.

JSON, YAML, Markdown and .gitignore keep every other byte too. TOML, and a YAML list that is edited, may be respaced.
Every function raises `CheckFailed` for a file that cannot be read or safely edited. No message quotes a value.
"""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from agentpack.core.comments import with_lost_comments
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.packages.editing.editor import Editor, Key, dotted, is_item, item_index, item_name, refusal
from agentpack.packages.editing.gitignore_editor import GitignoreEditor
from agentpack.packages.editing.json_editor import JsonEditor
from agentpack.packages.editing.markdown_editor import MarkdownEditor
from agentpack.packages.editing.saved_text import SavedText
from agentpack.packages.editing.toml_editor import TomlEditor
from agentpack.packages.editing.yaml_editor import YamlEditor

__all__ = ["is_blank", "move_lines_out", "read_entries", "read_entry", "remove_entry", "set_entry"]


def read_entry(file: str, content: bytes | None, key: Key) -> object | None:
    """The entry's value, or `None` if it is absent. A `content` of `None` stands for no file."""
    with _naming(file):
        saved = SavedText.of(file, content or b"")
        return copy.deepcopy(_look_up(_editor(file).read(saved.text, key), key))


def read_entries(file: str, content: bytes | None, parent: Key) -> dict[Key, object]:
    """The members or the items of `parent`, by their keys."""
    with _naming(file):
        data = _look_up(_editor(file).read(SavedText.of(file, content or b"").text, parent or ("",)), parent)
    if isinstance(data, list):
        return {(*parent, item_name(item)): item for item in data}
    return {(*parent, str(name)): value for name, value in as_object(data).items()}


def set_entry(file: str, content: bytes | None, key: Key, value: object) -> bytes:
    """`content` with the entry added or replaced whole. Missing parents are made."""
    editor = _editor(file)
    with _naming(file):
        saved = SavedText.of(file, editor.new_file if content is None else content)
        before = editor.read(saved.text, key)
        if _look_up(before, key) is not None and is_item(key):
            return saved.to_bytes()
        edited = saved.with_lines(with_lost_comments(saved.lines, editor.set(saved.lines, key, value), editor.comments))
        return _checked(editor, edited, key, _changed(before, key, value))


def remove_entry(file: str, content: bytes, key: Key) -> bytes:
    """`content` without the entry. An emptied parent stays, unless it was only implied, as TOML allows."""
    editor = _editor(file)
    with _naming(file):
        saved = SavedText.of(file, content)
        before = editor.read(saved.text, key)
        if _look_up(before, key) is None:
            return content
        edited = saved.with_lines(with_lost_comments(saved.lines, editor.remove(saved.lines, key), editor.comments))
        content = _checked(editor, edited, key, _changed(before, key, None))
    # A list may hold the item twice.
    return remove_entry(file, content, key) if is_item(key) else content


def move_lines_out(file: str, content: bytes, key: Key, lines: Collection[str]) -> bytes:
    """A .gitignore file, with these lines of a block moved out of it."""
    with _naming(file):
        saved = SavedText.of(file, content)
        return saved.with_lines(GitignoreEditor().move_out(saved.lines, key, lines)).to_bytes()


def is_blank(file: str, content: bytes) -> bool:
    """Whether the file holds no entry and no comment."""
    with _naming(file):
        text = SavedText.of(file, content).text
    return "".join(text.split()) in ("", _editor(file).new_file.decode().strip())


def _editor(file: str) -> Editor:
    match file.rpartition(".")[2]:
        case "json" | "jsonc":
            return JsonEditor()
        case "toml":
            return TomlEditor()
        case "yaml" | "yml":
            return YamlEditor()
        case "md":
            return MarkdownEditor()
        case "gitignore":
            return GitignoreEditor()
    raise refusal("agentpack cannot edit this kind of file", "use JSON, TOML, YAML or Markdown")


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except CheckFailed as failure:
        raise CheckFailed(*(replace(finding, path=file) for finding in failure.findings)) from None


def _look_up(data: object, key: Key) -> object | None:
    for depth, name in enumerate(key):
        if is_item(key[: depth + 1]):
            if not isinstance(data, list):
                raise refusal(f"{dotted(key[:depth])} is not a list", "correct it, or remove it")
            index = item_index(data, name)
            return None if index is None else data[index]
        if not isinstance(data, dict):
            raise refusal(f"{dotted(key[:depth])} does not hold named entries", "correct it, or remove it")
        if name not in data:
            return None
        data = data[name]
        if data is None:
            # It would pass for absent, and be overwritten.
            raise refusal(f"{dotted(key[: depth + 1])} is null", "remove it")
    return data


def _changed(data: JsonObject, key: Key, value: object | None) -> JsonObject:
    """A copy of `data` with the entry set or, for `None`, removed."""
    changed = dict(data)
    if len(key) == 2 and is_item(key):
        items = data.get(key[0], [])
        gone = item_index(items, key[1])
        changed[key[0]] = [item for index, item in enumerate(items) if index != gone] + (
            [] if value is None else [value]
        )
    elif len(key) > 1:
        changed[key[0]] = _changed(data.get(key[0], {}), key[1:], value)
    elif value is None:
        del changed[key[0]]
    else:
        changed[key[0]] = value
    return changed


def _checked(editor: Editor, edited: SavedText, key: Key, expected: JsonObject) -> bytes:
    with suppress(CheckFailed, UnicodeError):
        after = editor.read(edited.text, key)
        if _without_empty(after, key[:-1]) == _without_empty(expected, key[:-1]):
            return edited.to_bytes()
    message = f"{dotted(key)} cannot be changed without changing something else in this file"
    raise refusal(message, "write that part of the file in the usual layout, with one entry on each line")


def _without_empty(data: JsonObject, parents: Key) -> JsonObject:
    if len(parents) == 1 and data.get(parents[0]) == []:
        return _changed(data, parents, None)
    if not parents or not isinstance(data.get(parents[0]), dict):
        return data
    inner = _without_empty(data[parents[0]], parents[1:])
    return _changed(data, parents[:1], inner or None)
