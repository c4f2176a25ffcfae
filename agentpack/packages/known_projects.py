"""The projects that this user has installed into, for `install --all`: one file for each, which holds its path."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentpack.core.atomic import write_atomically
from agentpack.core.findings import Finding, warning
from agentpack.core.reading import read_limited
from agentpack.packages.scope import Scope
from agentpack.trust.policy import user_policy_path

# Until then, a project that is missing may only be on a disk that is not mounted.
_FORGOTTEN_AFTER = 90 * 24 * 3600  # seconds


def remember(scope: Scope) -> list[Finding]:
    if scope.is_user:
        return []
    record = _record_of(scope.root)
    try:
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(record, os.fsencode(scope.root))
    except OSError as cause:
        message = f"`install --all` will not find this project: {cause.strerror}"
        return [warning("project-not-recorded", message, path=str(record.parent))]
    return []


def known_projects() -> Iterator[Path]:
    for record in _folder().glob("[0-9a-f]" * 64):
        yield Path(os.fsdecode(read_limited(record)))


def note_missing(root: Path) -> Finding:
    record = _record_of(root)
    with suppress(OSError):
        if time.time() - record.stat().st_mtime > _FORGOTTEN_AFTER:
            record.unlink()
    hint = f"if it has moved, run `agentpack install` there; to forget this place now, delete {record}"
    return warning("project-missing", "there is no project here any more", hint=hint)


def _folder() -> Path:
    return user_policy_path().with_name("projects")


def _record_of(root: Path) -> Path:
    return _folder() / hashlib.sha256(os.fsencode(root)).hexdigest()
