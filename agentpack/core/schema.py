"""Checks a document against a JSON Schema, in words that say how to fix it and never repeat a value."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any
from unicodedata import normalize

from jsonschema import Draft202012Validator, ValidationError, validators

from agentpack.core.documents import Document
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, dotted

STRING: JsonObject = {"type": "string"}
TEXT: JsonObject = {"type": "string", "minLength": 1}
FLAG: JsonObject = {"type": "boolean"}
AMOUNT: JsonObject = {"type": "number", "minimum": 0}
OBJECT: JsonObject = {"type": "object"}
URI: JsonObject = {"type": "string", "format": "uri"}

_TYPE_NAMES = {
    "string": "text",
    "object": "an object",
    "array": "a list",
    "boolean": "true or false",
    "number": "a number",
    "integer": "a whole number",
    "null": "null",
}
_YAML_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
_MOST_FINDINGS = 500
_URI_PATTERN = r"[A-Za-z][A-Za-z0-9+.-]*:(?:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+"


def closed(required: JsonObject | None = None, /, **optional: JsonObject) -> JsonObject:
    """An object that has these members and no others."""
    return members(required, **optional) | {"additionalProperties": False}


def members(required: JsonObject | None = None, /, **optional: JsonObject) -> JsonObject:
    """An object that may also have members that are not named here."""
    return {"type": "object", "required": list(required or ()), "properties": (required or {}) | optional}


def list_of(item: JsonObject, **constraints: object) -> JsonObject:
    return {"type": "array", "items": item, **constraints}


def map_of(value: JsonObject, **constraints: object) -> JsonObject:
    return {"type": "object", "additionalProperties": value, **constraints}


def one_of(*values: str) -> JsonObject:
    return {"enum": list(values)}


def shaped(pattern: str, description: str) -> JsonObject:
    """Text that matches `pattern`. `description` ends the sentence "It must be ..."."""
    return {"type": "string", "pattern": f"^(?:{pattern})$", "description": description}


def when(member: str, values: Sequence[str], then: JsonObject) -> JsonObject:
    return {"if": members({member: one_of(*values)}), "then": then}


def check_schema(document: Document, schema: JsonObject, code: str) -> list[Finding]:
    """Every violation. First gives each unquoted YAML scalar the type that the schema wants there."""
    validator = _validator_class()(schema)
    problems = _first(validator.iter_errors(document.data))
    if sum(_retype(document, problem) for problem in problems):
        problems = _first(validator.iter_errors(document.data))
    findings = [finding for problem in problems for finding in _explain(document, problem, code)]
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.line or 0)


def suggestion(word: object, choices: Iterable[str]) -> str | None:
    if not isinstance(word, str):
        return None
    close = difflib.get_close_matches(normalize("NFKC", word[:80]).lower(), list(choices), 1)
    return f'did you mean "{close[0]}"?' if close else None


def _first(problems: Iterator[ValidationError]) -> list[ValidationError]:
    return list(islice(problems, _MOST_FINDINGS))


@cache
def _validator_class() -> Any:

    def pattern(_validator: Any, wanted: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
        # Python's `$` also matches before a final line break; JSON Schema's does not.
        if isinstance(value, str) and not re.fullmatch(wanted, value):
            yield ValidationError("pattern")

    def uri(_validator: Any, _format: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not re.fullmatch(_URI_PATTERN, value):
            yield ValidationError("format")

    extend: Any = validators.extend
    return extend(Draft202012Validator, {"pattern": pattern, "format": uri})


def _retype(document: Document, problem: ValidationError) -> bool:
    pointer = tuple(problem.absolute_path)
    typed = document.unquoted.get(pointer)
    if problem.validator != "type" or not typed:
        return False
    wanted = str(problem.validator_value)
    if wanted == "string":
        document.set(pointer, typed)
    elif wanted == "boolean" and typed.lower() in _YAML_FLAGS:
        document.set(pointer, _YAML_FLAGS[typed.lower()])
    elif wanted == "number" and re.fullmatch(r"-?[0-9]{1,15}\.[0-9]{1,15}", typed):
        document.set(pointer, float(typed))
    else:
        return False
    return True


def _explain(document: Document, problem: ValidationError, code: str) -> Iterator[Finding]:
    pointer = tuple(problem.absolute_path)
    subject = dotted(pointer) or "the document"
    schema: Any = problem.schema
    value: Any = problem.instance
    if problem.validator == "required":
        for name in schema["required"]:
            if name not in value:
                yield document.error(code, f'{subject} has no "{name}"', *pointer, hint=f'add "{name}"')
    elif problem.validator == "additionalProperties":
        known = list(schema["properties"])
        for name in (name for name in value if name not in known):
            hint = suggestion(name, known) or f"remove it; the members here are {', '.join(known)}"
            yield document.error(code, f'{subject} has an unknown member "{name}"', *pointer, name, hint=hint)
    elif "propertyNames" in problem.schema_path:
        yield document.error(code, f"each key in {subject} must {_rule(problem)}", *pointer, value)
    else:
        close = suggestion(value, schema.get("enum", ()))
        yield document.error(code, f"{subject} must {_rule(problem)}", *pointer, hint=close)


def _rule(problem: ValidationError) -> str:
    wanted: Any = problem.validator_value
    schema: Any = problem.schema
    match problem.validator:
        case "type":
            names = [wanted] if isinstance(wanted, str) else wanted
            return "be " + " or ".join(_TYPE_NAMES[name] for name in names)
        case "enum":
            choices = ", ".join(map(str, wanted))
            return f"be one of {choices}" if len(wanted) > 1 else f"be {choices}"
        case "const":
            return f"be {wanted}"
        case "minLength" | "minItems":
            return "not be empty"
        case "minimum":
            return f"be at least {wanted}"
        case "maximum":
            return f"be at most {wanted}"
        case "maxItems":
            return f"have at most {wanted} items"
        case "uniqueItems":
            return "not repeat an item"
        case "format":
            return "be an absolute URI, such as https://example.com"
        case _:
            return f"be {schema.get('description', 'of another form')}"
