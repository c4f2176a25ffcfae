"""Recognises a plainly valid document, because loading jsonschema takes a fifth of a typical build.

It only ever says "yes" or "cannot tell". Everything else, and every message, is jsonschema's work.
"""

import re
from collections.abc import Callable
from typing import Any

from agentpack.core.jsondata import JsonObject

URI_PATTERN = r"[A-Za-z][A-Za-z0-9+.-]*:(?:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+"

_TYPES: dict[str, list[type]] = {
    "string": [str],
    "object": [dict],
    "array": [list],
    "boolean": [bool],
    "integer": [int],
    "number": [int, float],
    "null": [type(None)],
}


def is_plainly_valid(value: Any, schema: JsonObject) -> bool:
    for keyword, wanted in schema.items():
        if keyword not in _KEYWORDS or not _KEYWORDS[keyword](value, wanted, schema):
            return False
    return True


def without_references(part: Any, definitions: JsonObject) -> Any:
    """Each `$ref` to one of `$defs` becomes that definition. None of them may lead back to itself."""
    if isinstance(part, list):
        return [without_references(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    rest = {key: without_references(item, definitions) for key, item in part.items() if key not in ("$ref", "$defs")}
    if "$ref" not in part:
        return rest
    return {"allOf": [without_references(definitions[part["$ref"].removeprefix("#/$defs/")], definitions), rest]}


def _has_type(value: Any, wanted: str | list[str], _: JsonObject) -> bool:
    if isinstance(wanted, str):
        return type(value) in _TYPES[wanted]
    return any(type(value) in _TYPES[name] for name in wanted)


def _properties(value: Any, wanted: JsonObject, _: JsonObject) -> bool:
    if value is None:
        return True
    return type(value) is dict and all(is_plainly_valid(value[name], wanted[name]) for name in value if name in wanted)


def _other_properties(value: Any, wanted: Any, schema: JsonObject) -> bool:
    others = (
        (item for name, item in value.items() if name not in schema.get("properties", ()))
        if type(value) is dict
        else None
    )
    return others is not None and all(wanted is not False and is_plainly_valid(item, wanted) for item in others)


def _then(value: Any, wanted: JsonObject, schema: JsonObject) -> bool:
    """Every `if` here is `schema.when`: one member with one of some values."""
    ((member, choice),) = schema["if"]["properties"].items()
    return type(value) is dict and (value.get(member) not in choice["enum"] or is_plainly_valid(value, wanted))


_KEYWORDS: dict[str, Callable[[Any, Any, JsonObject], bool]] = {
    "type": _has_type,
    "enum": lambda value, wanted, _: type(value) is str and value in wanted,
    "const": lambda value, wanted, _: type(value) is str and value == wanted,
    "pattern": lambda value, wanted, _: type(value) is str and re.fullmatch(wanted, value) is not None,
    "format": lambda value, _, __: type(value) is str and re.fullmatch(URI_PATTERN, value) is not None,
    "minLength": lambda value, wanted, _: type(value) is str and len(value) >= wanted,
    "minimum": lambda value, wanted, _: type(value) in (int, float) and value >= wanted,
    "maximum": lambda value, wanted, _: type(value) in (int, float) and value <= wanted,
    "minItems": lambda value, wanted, _: type(value) is list and len(value) >= wanted,
    "maxItems": lambda value, wanted, _: type(value) is list and len(value) <= wanted,
    "uniqueItems": lambda value, _, __: type(value) is list and len({v for v in value if type(v) is str}) == len(value),
    "items": lambda value, wanted, _: type(value) is not list or all(is_plainly_valid(item, wanted) for item in value),
    "required": lambda value, wanted, _: (
        value is None or (type(value) is dict and all(name in value for name in wanted))
    ),
    "propertyNames": lambda value, wanted, _: (
        type(value) is dict and all(is_plainly_valid(key, wanted) for key in value)
    ),
    "properties": _properties,
    "additionalProperties": _other_properties,
    "allOf": lambda value, wanted, _: all(is_plainly_valid(value, part) for part in wanted),
    "then": _then,
    **dict.fromkeys(("if", "description", "title", "$schema", "$id"), lambda *_: True),
}
