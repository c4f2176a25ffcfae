"""The Agent Skills rules. Real skills often break them, so they only warn."""

import re
from collections.abc import Iterator

from agentpack.core.documents import Document
from agentpack.core.findings import Finding

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024


def typed_text(document: Document, key: str) -> str | None:
    """A top-level scalar as it was typed."""
    value = document.data.get(key) if isinstance(document.data, dict) else None
    return document.unquoted.get((key,), value if isinstance(value, str) else None) if value is not None else None


def check_skill(document: Document, folder_name: str | None, *, needs_name: bool) -> Iterator[Finding]:
    if not isinstance(document.data, dict):
        if not document.findings:
            hint = "start it with ---, a name, a description and ---"
            yield document.warning("skill-invalid", "this skill has no frontmatter", hint=hint)
        return
    name, description = typed_text(document, "name"), typed_text(document, "description") or ""
    if name is None:
        if needs_name:
            yield document.warning("skill-invalid", 'this skill has no "name"', hint="give it its folder's name")
    elif not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        message = f"name must be 1 to {_LONGEST_NAME} lower-case letters, digits and single inner hyphens"
        yield document.warning("skill-invalid", message, "name", hint="rename the skill and its folder")
    elif folder_name not in (None, name):
        message = f'name is "{name}", but the folder is "{folder_name}"'
        yield document.warning("skill-invalid", message, "name", hint="make them the same")
    if not description.strip() or len(description) > _LONGEST_DESCRIPTION:
        message = f"description must be text of 1 to {_LONGEST_DESCRIPTION:,} characters"
        yield document.warning("skill-invalid", message, "description", hint="say what it does and when to use it")
