"""Goose renders a recipe with Jinja and parses the result, so a template can write any member.

Placeholders are filled here with their defaults. Conditions are passed where they can only choose between pieces of
prose. Any other Jinja makes the recipe inexact.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import Pointer, as_object, objects_in, parse_object
from agentpack.frameworks.native import NativeFiles, recipe_in

PROSE = ("instructions", "prompt")

_PLACEHOLDER = re.compile(r"\{\{ *+([A-Za-z_]\w*+) *+(?:\| *+indent\(([0-9]{1,2})\) *+)?\}\}", re.ASCII)
_CONDITION = re.compile(r"""\{% *+(if|elif|else|endif)\b(?:[\w .,=!<>()|]|"[\w ./-]*+"|'[\w ./-]*+')*+%\}""", re.ASCII)
_OPENING = re.compile(r"\{[{%#]")
_BLOCK_TEXT = re.compile(r" *(?:instructions|prompt): +[|>][+-]? *\r?")
# With one of these, Goose renders the file before it first looks at it.
_INHERITS = re.compile(r"\{%-?\s*+(?:extends|include)")
_LOADS = re.compile(r"""\{%[-+]?\s*+(?:extends|include|import|from)\b\s*+(?:["']([\w./-]++)["']\s*+-?%\})?""")
# An escape that spells a letter, or joins two lines, can hide a member's name.
_ESCAPE = re.compile(r"\\(?:x|u00|U000000)[67]|[a-z]\\\r?\n")
_KEYS = [re.compile(rf"""(?:{key})["']?\s*+:""") for key in ("title", "description", "instructions|prompt|extensions")]
_ACTIVE = (*PROSE, "extensions", "retry", "sub_recipes")


class Rendered(NamedTuple):
    # `None` if the result cannot be parsed.
    document: Document | None
    # Whether Goose is sure to find the same members, outside the prose.
    is_exact: bool


def is_recipe(files: NativeFiles, path: str, text: str) -> bool:
    """Also true of a file that may be one and cannot be parsed."""
    if _INHERITS.search(text):
        return True
    if text.lstrip().startswith(("[", "- ")):
        return False
    has_escape = "\\" in text and _ESCAPE.search(text) is not None
    if not has_escape and not ("title" in text and "description" in text and any(key in text for key in _ACTIVE)):
        return False
    with suppress(ValueError):  # Far quicker than the tolerant readers, and data sets are usually plain JSON.
        return _holds_recipe(parse_object(text.encode(errors="replace")))
    files.charge(len(text) // 16, path)
    document = _parse(path, _filled(text, {}))
    if document is None:
        return has_escape or all(key.search(text) for key in _KEYS)
    return _holds_recipe(document.data)


def render(files: NativeFiles, path: str, text: str, given: Mapping[str, str]) -> Rendered:
    """`given` holds the values that a calling recipe passes. A parameter with no value becomes `$name`."""
    files.charge(8 * len(text), path)
    unfilled = _parse(path, _filled(text, {}))
    if unfilled is None:
        return Rendered(None, is_exact=False)
    parameters = objects_in(recipe_in(unfilled.data).get("parameters"))
    values = {str(item.get("key")): as_text(item["default"]) for item in parameters if item.get("default") is not None}
    values |= given
    has_twins = len({str(item.get("key")) for item in parameters}) != len(parameters)
    # A number with a point may not be written back as it was typed: 1.10 is 1.1.
    has_fraction = any(isinstance(item.get("default"), float | dict | list) for item in parameters)
    for found in _PLACEHOLDER.finditer(text):
        files.charge((1 + int(found[2] or 0)) * len(values.get(found[1], "")), path)
    filled = _filled(text, values)
    document = _parse(path, filled)
    if document is None:
        return Rendered(unfilled, is_exact=False)
    has_tags = any(_OPENING.search(value) for value in values.values())
    return Rendered(document, not (has_twins or has_fraction or has_tags) and _only_prose_varies(document, filled))


def loaded_templates(files: NativeFiles, folder: str, text: str) -> list[str] | None:
    """The files that a template includes or extends, at any depth. `None` if they are not all plainly named."""
    found: dict[str, None] = {}
    pending = [text]
    while pending:
        for name in _LOADS.findall(pending.pop()):
            path = files.tree.resolve(folder + name)
            if not name or path is None or not files.tree.is_file(path):
                return None
            if path not in found:
                found[path] = None
                pending.append(files.text(path))
                files.charge(128 + len(pending[-1]) // 16, path)
                if not pending[-1]:
                    return None
    return list(found)


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _holds_recipe(data: object) -> bool:
    candidates = (as_object(data), recipe_in(data))
    return any({"title", "description"} <= item.keys() and any(key in item for key in _ACTIVE) for item in candidates)


def _filled(text: str, values: Mapping[str, str]) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[1] == "recipe_dir":
            return "."
        return values.get(found[1], f"${found[1]}").replace("\n", "\n" + " " * int(found[2] or 0))

    return _PLACEHOLDER.sub(fill, text)


def _parse(path: str, text: str) -> Document | None:
    content = text.encode(errors="replace")
    # Goose reads either syntax, whatever the suffix.
    for syntax in ("yaml", "json"):
        with suppress(CheckFailed):
            document = read_document(path, content, syntax)
            if not document.findings:
                return document
    return None


def _only_prose_varies(document: Document, text: str) -> bool:
    """Whether each tag is a condition that opens and closes inside one block of prose, which it then cannot leave."""
    recipe = recipe_in(document.data)
    above: Pointer = () if recipe is document.data else ("recipe",)
    lines = text.split("\n")
    in_prose = 0
    for key in PROSE:
        line = document.line(*above, key) or 0
        if isinstance(recipe.get(key), str) and 0 < line <= len(lines) and _BLOCK_TEXT.fullmatch(lines[line - 1]):
            tags = _CONDITION.findall(recipe[key])
            if not _is_balanced(tags):
                return False
            in_prose += len(tags)
    return len(_OPENING.findall(text)) == len(_CONDITION.findall(text)) == in_prose


def _is_balanced(tags: list[str]) -> bool:
    depth = 0
    for tag in tags:
        if tag != "if" and depth == 0:
            return False
        depth += {"if": 1, "endif": -1}.get(tag, 0)
    return depth == 0
