"""Entries in YAML mappings."""

import io
import re
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject
from agentpack.packages.editing.editor import Key, dotted, parse, refusal, refuse_odd_line_ends

_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null|nan|inf|infinity)\Z)[A-Za-z][A-Za-z0-9_./-]*")
_FIRST_INDENT = re.compile(r"^[^\s#].*:[ \t\r]*\n( +)[^\s#-]", re.MULTILINE)
_INDENTED_LIST = re.compile(r"^( *)[^\s#].*:[ \t\r]*\n\1( +)- ", re.MULTILINE)
_DOCUMENT_START = re.compile(r"^---", re.MULTILINE)
_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|(?<!\S)(#[^\r\n]*)""")


class YamlEditor:
    new_file = b""

    def read(self, text: str, key: Key) -> JsonObject:
        refuse_odd_line_ends(text, r"\r(?!\n)|[\x85\u2028\u2029]")
        data = parse(text, "yaml") or {}
        _check_parents(_load(text), key)
        assert isinstance(data, dict)
        # A name with nothing under it is an emptied mapping.
        parent = data
        for name in key:
            if not isinstance(parent, dict) or name not in parent:
                break
            if parent[name] is None:
                parent[name] = {}
            parent = parent[name]
        return data

    def set(self, text: str, key: Key, value: object) -> str:
        document = parent = _load(text)
        for name in key[:-1]:
            if not parent.get(name):
                _empty(parent, name)
            parent = parent[name]
        parent[_quoted(key[-1])] = _quoted(value)
        return _dump(document, like=text)

    def comments(self, text: str) -> list[str]:
        return [comment for comment in _QUOTED_OR_COMMENT.findall(text) if comment]

    def remove(self, text: str, key: Key) -> str:
        document = parent = _load(text)
        owner = None
        for name in key[:-1]:
            owner, parent = parent, parent[name]
        del parent[key[-1]]
        if owner is not None and not parent:
            _empty(owner, key[-2])
        return _dump(document, like=text) if document else ""


def _load(text: str) -> Any:
    """The parser's own message is dropped, as it may quote the file."""
    yaml = YAML()
    yaml.preserve_quotes = True
    try:
        document = yaml.load(text)
    except DuplicateKeyError as cause:
        line = cause.problem_mark.line + 1
        raise CheckFailed.of("duplicate-key", "a name is given twice", line=line, hint="keep one of the two") from None
    except (YAMLError, ValueError, LookupError, TypeError):
        hint = 'remove any extra "---", and put unusual values in quotes'
        raise refusal("this YAML file has an empty document, or a value that cannot be kept", hint) from None
    return CommentedMap() if document in (None, {}) else document


def _dump(document: CommentedMap, *, like: str) -> str:
    """With the indentation that the text `like` has."""
    mapping, sequence = _FIRST_INDENT.search(like), _INDENTED_LIST.search(like)
    offset = len(sequence[2]) if sequence else 0
    yaml = YAML()
    yaml.indent(mapping=len(mapping[1]) if mapping else 2, sequence=offset + 2, offset=offset)
    yaml.explicit_start = _DOCUMENT_START.search(like) is not None
    yaml.width = sys.maxsize
    written = io.StringIO()
    yaml.dump(document, written)
    return written.getvalue()


def _check_parents(node: Any, key: Key) -> None:
    for depth, name in enumerate(key):
        if node is None:
            return
        if not isinstance(node, CommentedMap):
            raise refusal(f"{dotted(key[:depth])} does not hold named entries", "correct it, or remove it")
        if node.anchor.value or node.tag.value or node.merge:
            subject = dotted(key[:depth])
            message = f"{subject} uses a YAML anchor, alias, merge or tag, so an edit could change other settings"
            raise refusal(message, "write its entries out in full", node.lc.line + 1)
        node = node.get(name)


def _empty(owner: CommentedMap, name: str) -> None:
    """ruamel.yaml writes a comment beside an empty mapping as invalid YAML. `with_lost_comments` puts it back."""
    owner.ca.items.pop(name, None)
    owner[_quoted(name)] = CommentedMap()


def _quoted(value: object) -> object:
    """Text such as `no` is put in quotes, so that YAML 1.1 and 1.2 read it alike."""
    if isinstance(value, dict):
        return {_quoted(name): _quoted(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_quoted(item) for item in value]
    if isinstance(value, str) and not _PLAIN.fullmatch(value):
        return DoubleQuotedScalarString(value)
    return value
