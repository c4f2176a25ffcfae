"""The rules that an application's id, version and licence follow in every format."""

from collections.abc import Iterator

from packaging.licenses import canonicalize_license_expression

from agentpack.core.documents import Document
from agentpack.core.findings import Finding
from agentpack.core.jsondata import select_texts
from agentpack.core.paths import is_safe_id, is_safe_version


def check_identity(document: Document, id_at: str, version_at: str | None = None) -> Iterator[Finding]:
    for pointer, text in select_texts(document.data, id_at):
        if not is_safe_id(text):
            hint = "use at most 128 letters, digits, dots, hyphens and underscores"
            yield document.error("id-unsafe", f"{id_at} cannot be a folder's name", *pointer, hint=hint)
    for pointer, text in select_texts(document.data, version_at) if version_at else ():
        if not is_safe_version(text):
            message = f"{version_at} cannot be part of a file name and a registry tag"
            hint = "use at most 64 letters, digits and . _ + -, such as 1.2.0"
            yield document.error("version-unsafe", message, *pointer, hint=hint)


def is_spdx(expression: str) -> bool:

    try:
        canonicalize_license_expression(expression)
    except ValueError:
        return False
    return True
