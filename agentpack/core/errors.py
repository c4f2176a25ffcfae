"""The three ways in which an operation fails, one per exit code."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from agentpack.core import system
from agentpack.core.findings import Finding, error, has_errors


class AgentpackError(Exception):
    """Base of every error that agentpack raises. `findings` says what happened."""

    exit_code: ClassVar[int] = 1

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings
        # From `add`, `install`, `update` and `remove`: the `Installation`, if the other packages could go on.
        self.result: Any = None

    def __str__(self) -> str:
        return "\n".join(str(finding) for finding in self.findings if finding.severity == "error")

    @classmethod
    def of(
        cls,
        code: str,
        message: str,
        *,
        path: str | None = None,
        line: int | None = None,
        hint: str | None = None,
    ) -> Self:
        return cls(error(code, message, path=path, line=line, hint=hint))


class CheckFailed(AgentpackError):
    """A check said no."""

    exit_code = 1


class UsageError(AgentpackError):
    """The arguments were wrong."""

    exit_code = 2


class StorageError(AgentpackError):
    """The registry or the disk failed."""

    exit_code = 3


def raise_on_errors(findings: Iterable[Finding]) -> list[Finding]:
    """Raise all the findings together if any is an error; otherwise hand them back."""
    collected = list(findings)
    if has_errors(collected):
        raise CheckFailed(*collected)
    return collected


_WINDOWS_MAY_NOT_LINK = 1314
_WINDOWS_LONG_PATH = 248
_DISK_HINTS = {
    errno.ENOSPC: "free some disk space and run the command again",
    errno.EDQUOT: "free some disk space and run the command again",
    errno.EACCES: "check the permissions of this path and of its folder",
    errno.EROFS: "choose a place that can be written to",
}


@contextmanager
def disk_errors() -> Iterator[None]:
    """Turn an `OSError` into a `StorageError`. Also works as a decorator: `@disk_errors()`."""
    try:
        yield
    except OSError as cause:
        path = os.fsdecode(cause.filename) if isinstance(cause.filename, str | bytes | os.PathLike) else None
        hint = _DISK_HINTS.get(cause.errno or 0, "check the path and the disk, then run the command again")
        if system.IS_WINDOWS:
            hint = _hint_on_windows(cause, path or "") or hint
        raise StorageError.of("disk-error", cause.strerror or str(cause), path=path, hint=hint) from cause


def _hint_on_windows(cause: OSError, path: str) -> str | None:
    if getattr(cause, "winerror", None) == _WINDOWS_MAY_NOT_LINK:
        return "turn on Developer Mode in Windows' settings, which lets you make links"
    if cause.errno == errno.EACCES:
        return "close any program that has this open, or check its permissions"
    if cause.errno in (errno.ENOENT, errno.EINVAL) and len(os.path.abspath(path)) >= _WINDOWS_LONG_PATH:
        return "turn on long paths in Windows' settings, or use a folder with a shorter path"
    return None
