"""One tolerant reader for the documents that people write: JSON, YAML, TOML and frontmatter."""

from agentpack.core import limits
from agentpack.core.documents.document import Document
from agentpack.core.documents.encoding import decode

__all__ = ["Document", "decode", "read_document"]


def read_document(path: str, data: bytes, syntax: str | None = None) -> Document:
    """Read by `syntax`, else by the suffix of `path`. Raises `CheckFailed` if it cannot be read."""
    limits.DOCUMENT_BYTES.check(len(data), path)
    text = decode(path, data)
    match syntax or path.rpartition(".")[2].lower():
        case "yaml" | "yml":
            from agentpack.core.documents.yaml_reader import read_yaml

            return read_yaml(path, text)
        case "md":
            from agentpack.core.documents.frontmatter import read_frontmatter

            return read_frontmatter(path, text)
        case "toml":
            from agentpack.core.documents.toml_reader import read_toml

            return read_toml(path, text)
        case _:
            from agentpack.core.documents.json_reader import read_json

            return read_json(path, text)
