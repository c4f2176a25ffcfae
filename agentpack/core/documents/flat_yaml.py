"""The YAML that most frontmatter is: one `key: value` on each line. Reading it here spares loading PyYAML.

A property test holds this against `yaml_reader.py`, which reads everything else.
"""

import re
from typing import Any

from agentpack.core.documents.document import Document, Recorder

_CONSTANTS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")
# A value is in double quotes with no escape, or starts with a letter or a digit.
_LINE = re.compile(r'([A-Za-z][A-Za-z0-9_-]{0,63}): (?:"([^"\\]*)"|([A-Za-z0-9].*))')


def read_flat_yaml(path: str, text: str, first_line: int) -> Document | None:
    """`None` for anything but the plainest lines."""
    recorder = Recorder(path)
    document = recorder.document
    document.data = {}
    recorder.note((), first_line)
    for number, line in enumerate(text.removesuffix("\n").split("\n"), first_line):
        found = _LINE.fullmatch(line)
        if found is None or not line.isprintable() or found[1] in document.data:
            return None
        key, quoted, plain = found.groups()
        recorder.note((key,), number)
        if plain is None:
            document.data[key] = quoted
            continue
        if ": " in plain or " #" in plain or plain.endswith((":", " ")):
            return None
        document.unquoted[(key,)] = plain
        document.data[key] = typed(plain)
    return document


def typed(text: str) -> Any:
    """A number only if it would be written back the same way."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if found := _NUMBER.fullmatch(text):
        number = float(text) if found[1] else int(text)
        if str(number) == text:
            return number
    return text
