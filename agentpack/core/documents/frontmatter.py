"""The YAML block at the top of a Markdown file, and recovery of YAML that is not quite valid."""

import re
from dataclasses import replace

from agentpack.core.documents.document import UNQUOTED_TEXT, Document, syntax_error
from agentpack.core.documents.yaml_reader import read_yaml
from agentpack.core.errors import CheckFailed

_OPENING = re.compile(r"\s*+^---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_TOP_LEVEL_KEY = re.compile(r"^([A-Za-z_][\w-]*):", re.MULTILINE)
_MOST_RECOVERED_KEYS = 64


def read_frontmatter(path: str, text: str, *, recover: bool = False) -> Document:
    """`data` is `None` if there is no frontmatter."""
    opening = _OPENING.match(text)
    if opening is None:
        return Document(path)
    first_line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        raise syntax_error(path, first_line - 1, "the frontmatter is not closed", "end it with a line of ---")
    block = text[opening.end() : closing.start()]
    return (recover_yaml if recover else read_yaml)(path, block, first_line)


def recover_yaml(path: str, text: str, first_line: int = 1) -> Document:
    """Read what can be read, key by key, as agent frameworks do. What cannot is kept as text, with a warning."""
    try:
        document = read_yaml(path, text, first_line)
    except CheckFailed as failure:
        keys = list(_TOP_LEVEL_KEY.finditer(text))
        if failure.findings[0].code != "syntax" or not 0 < len(keys) <= _MOST_RECOVERED_KEYS:
            raise
        document = Document(path, {})
        for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(text)], strict=True):
            line = first_line + text.count("\n", 0, key.start())
            document.lines[(key[1],)] = line
            try:
                document.data |= read_yaml(path, text[key.start() : end], line).data
            except (CheckFailed, TypeError, ValueError):
                value = document.data[key[1]] = text[key.end() : end].strip()
                message = f'"{key[1]}" is not valid YAML, so it was read as plain text'
                hint = "replace the no-break space" if text[key.end() :][:1] == "\xa0" else "put it in quotes"
                document.findings.append(
                    document.warning("syntax" if "\n" in value else UNQUOTED_TEXT, message, key[1], hint=hint)
                )
        if not document.findings or text[: keys[0].start()].strip() or len(document.data) != len(keys):
            document.findings += failure.findings
    document.findings = [replace(finding, severity="warning") for finding in document.findings]
    return document
