"""Where the entries of a YAML block mapping lie in its text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from agentpack.packages.editing.editor import Key, dotted, line_number, refusal, repeated

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")


class Node(NamedTuple):
    # The parser's event that opens it.
    event: Any
    # After its last character; the comments below it are not part of it.
    end: int
    children: list["Node"]

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def column(self) -> int:
        return int(self.event.start_mark.column)

    @property
    def entries(self) -> list["Entry"]:
        if not isinstance(self.event, yaml.MappingStartEvent):
            return []
        return list(map(Entry, self.children[::2], self.children[1::2]))

    @property
    def is_empty(self) -> bool:
        """Whether it is null or `{}`."""
        if isinstance(self.event, yaml.ScalarEvent):
            return not self.event.style and self.event.value in _NULLS
        return isinstance(self.event, yaml.MappingStartEvent) and not self.children


class Entry(NamedTuple):
    key: Node
    value: Node


class Place(NamedTuple):
    """The innermost mapping on the way to a key."""

    # `None` in a file without a document.
    mapping: Node | None
    # The entry whose value this mapping is. `None` at the top level.
    owner: Entry | None
    # The part of the key that lies inside this mapping.
    rest: Key
    # The entry that the key names, if it is there.
    entry: Entry | None


def find(text: str, key: Key) -> Place:
    """Refuses anything on the way but plain block mappings and empty ones."""
    events = yaml.parse(text, _LOADER)
    first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    if first is None:
        return Place(None, None, key, None)
    mapping = _node(first, events)
    if mapping.is_empty:
        _refuse_later_content(text, events)
    owner = None
    depth = 0
    while True:
        _check_mapping(text, mapping, key[:depth])
        named = [entry for entry in mapping.entries if entry.key.event.value == key[depth]]
        if len(named) > 1:
            raise repeated(key[: depth + 1], line_number(text, named[1].key.start))
        if not named:
            return Place(mapping, owner, key[depth:], None)
        if depth == len(key) - 1:
            return Place(mapping, owner, key[depth:], named[0])
        owner = named[0]
        mapping = owner.value
        depth += 1


def _refuse_later_content(text: str, events: Iterator[Any]) -> None:
    """The reader passes over an empty document, so it would read another one than is edited here."""
    for event in events:
        if isinstance(event, yaml.NodeEvent) and not (document := _node(event, events)).is_empty:
            line = line_number(text, document.start)
            raise refusal("this YAML file starts with an empty document", 'remove the extra "---"', line)


def _node(event: Any, events: Iterator[Any]) -> Node:
    if not isinstance(event, yaml.CollectionStartEvent):
        return Node(event, event.end_mark.index, [])
    children = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        children.append(_node(inner, events))
    opening: Any = event
    closing: Any = inner
    if opening.flow_style:
        return Node(event, closing.end_mark.index, children)
    return Node(event, children[-1].end, children)


def _check_mapping(text: str, node: Node, key: Key) -> None:
    line = line_number(text, node.start)
    has_merge = any(entry.key.event.value == "<<" for entry in node.entries)
    if node.event.anchor or node.event.tag or has_merge:
        message = f"{dotted(key)} uses a YAML anchor, alias, merge or tag, so an edit could change other settings"
        raise refusal(message, "write its entries out in full", line)
    if node.is_empty:
        return
    if not node.entries:
        raise refusal(f"{dotted(key)} does not hold named entries", "correct it, or remove it", line)
    if node.event.flow_style:
        raise refusal(f"{dotted(key)} is written in braces", 'write one "name: value" on each line instead', line)
