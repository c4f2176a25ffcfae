"""Making and reading links into the store."""

import errno
import os
import sys
from pathlib import Path

from agentpack.core import system
from agentpack.core.errors import UsageError

_VARIABLE = "AGENTPACK_LINKS"
# How a file system says that it has no links. A full disk is no reason to make a copy.
_UNSUPPORTED = {errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


def wants_copies() -> bool:
    value = os.environ.get(_VARIABLE, "").strip()
    if value not in ("", "copy"):
        raise UsageError.of("setting-invalid", f"{_VARIABLE} has an unknown value", hint='set it to "copy" or unset it')
    return value == "copy"


def destination(link: Path, store: Path) -> Path:
    """Where `link` leads. A plain way into the store is not followed further, as the store may be about to change."""
    text = os.readlink(link)
    named = Path(os.path.normpath(link.parent / text))
    if text == os.path.normpath(text) and named.is_relative_to(store):
        return named
    return Path(os.path.realpath(link))


def try_link(link: Path, target: Path) -> bool:
    """Make a relative link or, failing that, a junction. False if neither can be made here."""
    try:
        system.make_link(link, os.path.relpath(target, link.parent), to_folder=target.is_dir())
    except (NotImplementedError, ValueError):
        # No relative path leads to another drive.
        return _try_junction(link, target)
    except OSError as cause:
        if cause.errno not in _UNSUPPORTED:
            raise
        return _try_junction(link, target)
    return True


def _try_junction(link: Path, target: Path) -> bool:
    if sys.platform == "win32" and target.is_dir():
        import _winapi

        try:
            _winapi.CreateJunction(str(target), str(link))
        except OSError:
            if os.path.lexists(link):
                link.rmdir()
            return False
        return True
    return False
