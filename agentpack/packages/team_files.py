"""What `agentpack.toml` and `agentpack.lock` have in common: a team commits them, and neither is trusted."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentpack.core.documents import Document, decode, read_document
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding
from agentpack.core.reading import read_limited
from agentpack.installer.replacement import write_file
from agentpack.packages.scope import Scope
from agentpack.registry.reference import parse_reference
from agentpack.upstream.address import Address, parse_address

_CONFLICT_MARKER = re.compile(r"(?m)^(?:<{7}|>{7})(?: |$)")


def shown_path(scope: Scope, name: str) -> str:
    return str(scope.settings_folder / name) if scope.is_user else name


def read_if_there(file: Path) -> bytes | None:
    try:
        return read_limited(file)
    except FileNotFoundError:
        return None


def parse_toml(path: str, content: bytes, *, conflict_hint: str) -> Document:
    text = decode(path, content)
    marker = _CONFLICT_MARKER.search(text)
    if marker is not None:
        line = text.count("\n", 0, marker.start()) + 1
        message = "git left a merge conflict here"
        raise CheckFailed.of("merge-conflict", message, path=path, line=line, hint=conflict_hint)
    return read_document(path, content, "toml")


def check_source(document: Document, name: str, code: str) -> Iterator[Finding]:
    """The source is never repeated, because it may hold a password."""
    pointer = ("packages", name, "source")
    subject = ".".join(pointer)
    hint = "write a git URL, ./folder, host[:port]/repository or oci-layout:DIR"
    source = document.data["packages"][name]["source"]
    if not source.isprintable():
        yield document.error(code, f"{subject} holds a character that cannot be printed", *pointer, hint=hint)
        return
    try:
        named = parse_address(source) or parse_reference(source)
    except UsageError as failure:
        yield document.error(code, f"{subject}: {failure.findings[0].message}", *pointer, hint=hint)
        return
    if isinstance(named, Address):
        if named.ref or named.path:
            hint = 'take it off, and write it as "ref" or "path"'
            yield document.error(code, f"{subject} must have no ref or subfolder", *pointer, hint=hint)
    elif named.tag or named.digest:
        hint = 'take it off; "version" says which release is meant'
        yield document.error(code, f"{subject} must have no tag or digest", *pointer, hint=hint)


def save(file: Path, content: bytes | None) -> None:
    """Atomically, and with the mode that the file had. `None` deletes it."""
    if content is None:
        file.unlink(missing_ok=True)
    else:
        write_file(file, content)
