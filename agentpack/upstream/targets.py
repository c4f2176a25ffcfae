"""Tells a source from the other things that `inspect`, `diff` and `release` take."""

import os
from dataclasses import dataclass, replace

from agentpack.core.context import PathLike
from agentpack.core.errors import UsageError
from agentpack.core.secrets import redact
from agentpack.upstream.address import Address, parse_address
from agentpack.upstream.packages import Request


@dataclass(frozen=True)
class Choice:
    """Which package of a source is meant."""

    path: str | None = None
    plugin: str | None = None
    skills: tuple[str, ...] = ()

    @property
    def is_made(self) -> bool:
        return self != Choice()


def request_for(target: PathLike, choice: Choice) -> Request | None:
    """`None` for a reference or a tarball, and for a folder that is meant as a whole."""
    address = _git_address(target)
    if address is None and choice.is_made and os.path.isdir(target):
        address = Address("folder", os.fspath(target))
    if address is None:
        return None
    if choice.path is not None:
        address = replace(address, path=choice.path)
    return Request(address, plugin=choice.plugin, skills=choice.skills)


def mirror_address(target: str) -> Address:
    if (address := _git_address(target)) is not None:
        return address
    if not os.path.isdir(target):
        raise UsageError.of("usage", "this is neither a folder nor a git repository", path=redact(target))
    return Address("folder", target)


def _git_address(target: PathLike) -> Address | None:
    # A mistyped path such as `dist/notes` is not sent to GitHub.
    if not isinstance(target, str) or os.path.lexists(target) or os.path.isdir(target.partition("/")[0]):
        return None
    address = parse_address(target)
    return address if address is not None and address.kind == "git" else None
