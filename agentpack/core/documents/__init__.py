"""One tolerant reader for the documents that people write: JSON, YAML, TOML and frontmatter."""

from dataclasses import replace

from agentpack.core import limits
from agentpack.core.documents.document import Document
from agentpack.core.documents.encoding import decode
from agentpack.core.documents.frontmatter import read_frontmatter
from agentpack.core.documents.json_reader import read_json
from agentpack.core.documents.toml_reader import read_toml
from agentpack.core.documents.yaml_reader import read_yaml
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding

__all__ = ["Document", "decode", "read_document"]


def read_document(path: str, data: bytes, syntax: str | None = None) -> Document:
    """Read by `syntax`, else by the suffix of `path`. Raises `CheckFailed` if it cannot be read."""
    limits.DOCUMENT_BYTES.check(len(data), path)
    text = decode(path, data)
    try:
        return _parse(path, text, syntax or path.rpartition(".")[2].lower())
    except CheckFailed as failure:
        raise CheckFailed(*(_with_likely_cause(finding, text) for finding in failure.findings)) from None


def _with_likely_cause(finding: Finding, text: str) -> Finding:
    """What pasting from a chat or a web page leaves behind, and a parser only stumbles over."""
    if finding.code != "syntax":
        return finding
    if not text.strip():
        return replace(finding, message="this file is empty", hint="restore it")
    if text.lstrip().startswith("```"):
        return replace(finding, line=1, hint="remove the Markdown fence (```) around the content")
    near = text.split("\n")[max((finding.line or 1) - 2, 0) : finding.line]
    if "\xa0" in "".join(near):
        return replace(finding, hint="replace the no-break space with a plain one")
    return finding


def _parse(path: str, text: str, syntax: str) -> Document:
    match syntax:
        case "yaml" | "yml":
            return read_yaml(path, text)
        case "md":
            return read_frontmatter(path, text)
        case "toml":
            return read_toml(path, text)
        case _:
            return read_json(path, text)
