"""YAML with scalars as typed: `1.10`, `NO` and `2026-09-28` stay text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from agentpack.core import limits
from agentpack.core.documents.document import Document, Recorder, syntax_error
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import Pointer

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTANTS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")


def read_yaml(path: str, text: str, first_line: int = 1) -> Document:
    try:
        return _Builder(path, text, first_line).build()
    except yaml.MarkedYAMLError as cause:
        index = cause.problem_mark.line if cause.problem_mark else 0
        tabbed = "\t" in "".join(text.split("\n")[index : index + 1])
        hint = "indent with spaces, not tabs" if tabbed else 'check the indentation; quote text that has ": "'
        raise syntax_error(path, first_line + index, f"not valid YAML: {cause.problem}", hint) from None
    except (yaml.YAMLError, UnicodeError):
        control = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]", text)
        line = first_line + text.count("\n", 0, control.start()) if control else None
        raise syntax_error(path, line, "not valid YAML: it holds a control character", "remove it") from None


class _Builder:
    """Builds from parser events, so that depth and aliases are limited before they cost anything."""

    def __init__(self, path: str, text: str, first_line: int) -> None:
        self._recorder = Recorder(path)
        self._document = self._recorder.document
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._first_line = first_line
        self._anchors: dict[str, tuple[Any, Pointer]] = {}
        self._bytes_left = limits.DOCUMENT_BYTES.value - len(text)

    def build(self) -> Document:
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent) or getattr(event, "value", None) == "":
                continue
            if self._document.lines:
                raise self._refusal(event, "a second YAML document starts here", "keep one in each file")
            self._document.data = self._value(event, (), self._line(event))
        return self._document

    def _value(self, event: Any, pointer: Pointer, line: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._copy(*self._anchored(event), pointer, line)
        self._recorder.note(pointer, line)
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(pointer)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [
                self._value(item, (*pointer, index), self._line(item))
                for index, item in enumerate(self._until(yaml.SequenceEndEvent))
            ]
        elif event.style or event.tag == "tag:yaml.org,2002:str":
            value = event.value
        else:
            self._document.unquoted[pointer] = event.value
            value = _typed(event.value)
        if event.anchor:
            self._anchors[event.anchor] = (value, pointer)
        return value

    def _mapping(self, pointer: Pointer) -> dict[str, Any]:
        members: dict[str, Any] = {}
        merged: list[tuple[Any, Pointer, int]] = []
        for key in self._until(yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key, "a key must be plain text", "quote a value that starts with {")
            line = self._line(key)
            if key.value == "<<" and not key.style:
                merged += [(*self._anchored(alias), line) for alias in self._merge_sources()]
                continue
            if key.value in members:
                self._recorder.repeated((*pointer, key.value), line)
            members[key.value] = self._value(next(self._events), (*pointer, key.value), line)
        for source, origin, line in merged:
            if not isinstance(source, dict):
                raise syntax_error(self._document.path, line, '"<<" can only merge a mapping')
            for name, value in source.items():
                self._recorder.note(pointer, self._document.line(*pointer))  # Skipped keys cost time too.
                if name not in members:
                    members[name] = self._copy(value, (*origin, name), (*pointer, name), line)
        return members

    def _merge_sources(self) -> list[Any]:
        event = next(self._events)
        return list(self._until(yaml.SequenceEndEvent)) if isinstance(event, yaml.SequenceStartEvent) else [event]

    def _anchored(self, event: Any) -> tuple[Any, Pointer]:
        if not isinstance(event, yaml.AliasEvent) or event.anchor not in self._anchors:
            raise self._refusal(event, "expected an alias of an earlier anchor", "quote text that starts with *")
        return self._anchors[event.anchor]

    def _copy(self, value: Any, origin: Pointer, pointer: Pointer, line: int) -> Any:
        self._recorder.note(pointer, line)
        self._bytes_left -= len(str(pointer[-1:]))
        if isinstance(value, str):
            self._bytes_left -= len(value)
        if self._bytes_left < 0:
            raise limits.DOCUMENT_BYTES.exceeded(self._document.path, line)
        if isinstance(value, dict):
            return {key: self._copy(item, (*origin, key), (*pointer, key), line) for key, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item, (*origin, at), (*pointer, at), line) for at, item in enumerate(value)]
        if origin in self._document.unquoted:
            self._document.unquoted[pointer] = self._document.unquoted[origin]
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _line(self, event: Any) -> int:
        return int(event.start_mark.line) + self._first_line

    def _refusal(self, event: Any, message: str, hint: str) -> CheckFailed:
        return syntax_error(self._document.path, self._line(event), message, hint)


def _typed(text: str) -> Any:
    """A number only if it would be written back the same way."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if found := _NUMBER.fullmatch(text):
        number = float(text) if found[1] else int(text)
        if str(number) == text:
            return number
    return text
