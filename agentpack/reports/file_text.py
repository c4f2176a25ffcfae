"""One side of a patch: a file's lines as they are compared, and as they may be shown."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agentpack.core.documents import Document
from agentpack.core.secrets import REDACTED, redact
from agentpack.core.secrets.commands import variables_run_in
from agentpack.frameworks.masking import masked

_NO_LINE_END = "\n\\ No newline at end of file"
_FRONTMATTER = re.compile(r"(?ms)\A\ufeff?\s*+---.*?^(?:---|\.\.\.)[ \t]*\r?$\n?")


@dataclass(frozen=True)
class Lines:
    """The real lines are compared, so that a change shows even where all of it is hidden."""

    real: list[str]
    shown: list[str]


def text_of(content: bytes) -> str | None:
    """`None` for a binary file. A script stays text whatever bytes are put into it."""
    if content.startswith((b"\xff\xfe", b"\xfe\xff")) and content.count(0) > len(content) // 3:
        return content.decode("utf-16", "backslashreplace")
    text = content.decode(errors="backslashreplace")
    oddities = content.count(0) + max(len(text) - len(content), 0) // 3
    if 0 in content and oddities > len(content) // 10 and not content.startswith(b"#!"):
        return None
    return text


def holds_secrets(document: Document | None) -> bool:
    return document is not None and masked(document.data) != document.data


def is_read_whole(document: Document | None) -> bool:
    return document is not None and document.data is not None and not document.findings


def as_written(path: str, text: str) -> Lines:
    return _ended(text.split("\n"), redact(text, path).split("\n"))


def as_parsed(text: str, document: Document) -> Lines:
    """The settings as JSON with secret values masked, and then the text that follows frontmatter."""
    shown_data = _with_commands(document.data, masked(document.data), variables_run_in(text))
    real, shown = (json.dumps(data, indent=2, ensure_ascii=False, default=str) for data in (document.data, shown_data))
    if real.count("\n") != shown.count("\n"):
        real = shown
    body = _FRONTMATTER.sub("", text) if document.path.endswith(".md") else ""
    return _ended(f"{real}\n{body}".split("\n"), redact(f"{shown}\n{body}", document.path).split("\n"))


def _with_commands(real: Any, shown: Any, run_variables: set[str], name: str = "") -> Any:
    """`shown`, with each masked value put back that the file runs."""
    if isinstance(real, dict) and len(real) == len(shown):
        members = zip(real.values(), shown.items(), strict=True)
        return {key: _with_commands(value, item, run_variables, key) for value, (key, item) in members}
    if isinstance(real, list):
        return [_with_commands(value, item, run_variables) for value, item in zip(real, shown, strict=True)]
    if shown == REDACTED and name in run_variables:
        return real
    return shown


def _ended(real: list[str], shown: list[str]) -> Lines:
    if not real[-1]:
        return Lines(real[:-1], shown[:-1])
    return Lines([*real[:-1], real[-1] + _NO_LINE_END], [*shown[:-1], shown[-1] + _NO_LINE_END])
