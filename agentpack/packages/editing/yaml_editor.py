"""Entries in YAML mappings. Only the entry's own text is spliced, so the lines around it never change."""

import io
import re
import sys
import textwrap
from dataclasses import dataclass

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.tokens import BlockEndToken, FlowEntryToken, StreamEndToken

from agentpack.core.jsondata import JsonObject, dig
from agentpack.packages.editing.editor import (
    Key,
    dotted,
    is_item,
    item_index,
    line_start,
    nested,
    parse,
    refusal,
    refuse_odd_line_ends,
    repeated,
)

# `{}` or `null` cannot stand above entries. It becomes a comment, and comes back when the last entry goes.
_WAS = "# was "
_EMPTY = r"(?:\{ *\}|~|null|Null|NULL)"
_COMMENTED_OUT = re.compile(rf"{_WAS}(?={_EMPTY}(?:[ \t]+#.*)?[ \t\r]*$)", re.MULTILINE)
_OUR_NOTE = re.compile(rf"^{_WAS}{_EMPTY}\s*")
_SEPARATOR = re.compile(r"(?:\s*, ?)?")
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null|nan|inf|infinity)\Z)[A-Za-z][A-Za-z0-9_./-]*")
_FIRST_INDENT = re.compile(r"^[^\s#].*:[ \t\r]*\n( +)[^\s#-]", re.MULTILINE)
_INDENTED_LIST = re.compile(r"^( *)[^\s#].*:[ \t\r]*\n\1( +)- ", re.MULTILINE)
_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|(?<!\S)(#[^\r\n]*)""")


@dataclass(frozen=True)
class _Place:
    """How far a key leads into a file. Positions count characters."""

    # The last mapping on the way, or the null that stands for one. `None` in a file without a document.
    parent: Node | None
    # The name that `parent` stands under. `None` at the top level.
    owner: Node | None
    # The part of the key that belongs inside `parent`.
    rest: Key
    # Where the entry `rest[0]` starts and ends, if it is there.
    span: tuple[int, int] | None = None


class YamlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        refuse_odd_line_ends(text, r"\r(?!\n)|[\x85\u2028\u2029]")
        data = parse(text, "yaml") or {}
        names = key[:-1] if is_item(key) else key
        _find(text, names)
        assert isinstance(data, dict)
        # A name with nothing under it is an emptied mapping or list.
        parent = data
        for depth, name in enumerate(names):
            if not isinstance(parent, dict) or name not in parent:
                break
            if parent[name] is None:
                parent[name] = [] if is_item(key[: depth + 2]) else {}
            parent = parent[name]
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        if is_item(key):
            return self.set(text, key[:-1], [*(dig(self.read(text, key), *key[:-1]) or ()), value])
        place = _find(text, key)
        entry = nested(place.rest, value)
        if _is_in_braces(text, place.parent):
            return _set_in_braces(text, place, _dump(entry, like=text, braces=True).strip()[1:-1])
        return _set_lines(text, place, _dump(entry, like=text, braces=False))

    def comments(self, text: str) -> list[str]:
        found = (_OUR_NOTE.sub("", comment) for comment in _QUOTED_OR_COMMENT.findall(text))
        return [comment for comment in found if comment]

    def remove(self, text: str, key: Key) -> str:
        if is_item(key):
            items = dig(self.read(text, key), *key[:-1])
            gone = item_index(items, key[-1])
            return self.set(text, key[:-1], [item for index, item in enumerate(items) if index != gone])
        place = _find(text, key)
        if place.parent is None or place.span is None:
            return text
        start, end = place.span
        if _is_in_braces(text, place.parent):
            return text[:start] + _SEPARATOR.sub("", text[end:], count=1)
        before = text[: line_start(text, start)]
        if len(place.parent.value) == 1:
            above = line_start(before, max(len(before) - 1, 0))
            before = before[:above] + _COMMENTED_OUT.sub("", before[above:], count=1)
        return before + text[_next_line(text, end) :]


def _set_in_braces(text: str, place: _Place, entry: str) -> str:
    assert place.parent is not None
    if place.span is not None:
        start, end = place.span
        return text[:start] + entry + text[end:]
    at = place.parent.start_mark.index + 1
    return text[:at] + entry + (", " if place.parent.value else "") + text[at:]


def _set_lines(text: str, place: _Place, lines: str) -> str:
    parent = place.parent
    if parent is None:
        return text + lines
    if _has_entries(parent):
        lines = textwrap.indent(lines, " " * parent.start_mark.column)
    elif place.owner is not None:
        lines = textwrap.indent(lines, " " * (place.owner.start_mark.column + _step(text)))
    if place.span is not None:
        start, end = place.span
        return text[: line_start(text, start)] + lines + text[_next_line(text, end) :]
    at = _next_line(text, _content_end(text, parent.end_mark.index))
    if not _has_entries(parent) and _source(text, parent):
        start = parent.start_mark.index
        return text[:start] + _WAS + text[start:at] + lines + text[at:]
    return text[:at] + lines + text[at:]


def _find(text: str, key: Key) -> _Place:
    parent, owner = _compose(text), None
    for depth, name in enumerate(key):
        if parent is None:
            break
        _check_parent(text, parent, key[:depth])
        entries = parent.value if _has_entries(parent) else []
        found = [number for number, (label, _) in enumerate(entries) if label.value == name]
        if not found:
            break
        if len(found) > 1:
            raise repeated(key[: depth + 1], entries[found[1]][0].start_mark.line + 1)
        (label, child), *later = entries[found[0] :]
        braces = _is_in_braces(text, parent)
        # Inside braces, an empty parent cannot take lines, so it is replaced whole.
        if depth == len(key) - 1 or (braces and not _has_entries(child)):
            limit = later[0][0].start_mark.index if later else parent.end_mark.index - len("}" if braces else "")
            return _Place(parent, owner, key[depth:], (label.start_mark.index, _content_end(text, limit)))
        parent, owner = child, label
    return _Place(parent, owner, key[depth:])


def _compose(text: str) -> Node | None:
    """The parser's own message is dropped, as it may quote the file."""
    try:
        root: Node | None = YAML(typ="safe", pure=True).compose(text)
    except (YAMLError, AssertionError):  # The second is for an unknown %YAML version.
        hint = 'remove any extra "---" or "%YAML" line, and put unusual values in quotes'
        raise refusal("this YAML file has an empty document, or syntax that cannot be edited", hint) from None
    return root


def _check_parent(text: str, node: Node, key: Key) -> None:
    if not isinstance(node, MappingNode) and node.tag != "tag:yaml.org,2002:null":
        raise refusal(f"{dotted(key)} does not hold named entries", "correct it, or remove it")
    merges = _has_entries(node) and any(label.tag == "tag:yaml.org,2002:merge" for label, _ in node.value)
    # An alias gives the node of its anchor.
    if merges or _source(text, node).startswith(("&", "!")):
        message = f"{dotted(key)} uses a YAML anchor, alias, merge or tag, so an edit could change other settings"
        raise refusal(message, "write its entries out in full", node.start_mark.line + 1)


def _has_entries(node: Node) -> bool:
    return isinstance(node, MappingNode) and bool(node.value)


def _is_in_braces(text: str, node: Node | None) -> bool:
    return isinstance(node, MappingNode) and bool(node.flow_style) and not re.fullmatch(_EMPTY, _source(text, node))


def _source(text: str, node: Node) -> str:
    return text[node.start_mark.index : node.end_mark.index]


def _content_end(text: str, limit: int) -> int:
    """Where the last value before `limit` ends. A node's own end would take in the comments that follow it."""
    tokens = YAML(typ="safe", pure=True).scan(text)
    content = (token for token in tokens if not isinstance(token, BlockEndToken | FlowEntryToken | StreamEndToken))
    spans = ((token.start_mark.index, token.end_mark.index) for token in content)
    return max((int(end) for start, end in spans if start < end <= limit), default=limit)


def _next_line(text: str, end: int) -> int:
    return text.index("\n", max(end - 1, 0)) + 1


def _step(text: str) -> int:
    found = _FIRST_INDENT.search(text)
    return len(found[1]) if found else 2


def _dump(entry: object, *, like: str, braces: bool) -> str:
    """With the indentation that the text `like` has."""
    sequence = _INDENTED_LIST.search(like)
    offset = len(sequence[2]) if sequence else 0
    yaml = YAML()
    yaml.indent(mapping=_step(like), sequence=offset + 2, offset=offset)
    yaml.default_flow_style = braces
    yaml.width = sys.maxsize
    written = io.StringIO()
    yaml.dump(_quoted(entry), written)
    return written.getvalue()


def _quoted(value: object) -> object:
    """Text such as `no` is put in quotes, so that YAML 1.1 and 1.2 read it alike."""
    if isinstance(value, dict):
        return {_quoted(name): _quoted(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_quoted(item) for item in value]
    if isinstance(value, str) and not _PLAIN.fullmatch(value):
        return DoubleQuotedScalarString(value)
    return value
