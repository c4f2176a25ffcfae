"""What Windows and macOS do otherwise than Linux with links, names, programs and files that are in use."""

import errno
import os
import re
import stat
import sys
import time
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path
from typing import ParamSpec

_P = ParamSpec("_P")
# Read it as `system.IS_WINDOWS`, so that a test on Linux can set it.
IS_WINDOWS = sys.platform == "win32"
_JUNCTION = 0xA0000003
_BAD_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ]/'
    r"|/(?:con|conin\$|conout\$|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³]) *[./]"
    # The shape of a short name, by which `GIT~1` opens `.git`.
    r"|/(?=[^/.]{3,8}[./])[^/.]+~[0-9]+(?:\.[^/.]{1,3})?/"
)
# Seconds between tries. A virus scanner or an indexer holds a new file for a moment.
_PAUSES = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5)


def is_bad_on_windows(path: str) -> bool:
    """Whether Windows refuses this path of a release, or takes it for a device, a stream or another file."""
    return _BAD_ON_WINDOWS.search(f"/{path.lower()}/") is not None


def is_junction(status: os.stat_result) -> bool:
    """A link to a folder on Windows, which Python reports as a folder."""
    return getattr(status, "st_reparse_tag", 0) == _JUNCTION


def is_link(status: os.stat_result) -> bool:
    return stat.S_ISLNK(status.st_mode) or is_junction(status)


def status_of(entry: os.DirEntry[str]) -> os.stat_result:
    """On Windows a listing may have an old size and time, so the file itself is asked."""
    return os.lstat(entry.path) if IS_WINDOWS else entry.stat(follow_symlinks=False)


def is_real_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_dir(follow_symlinks=False):
        return False
    return not (IS_WINDOWS and is_junction(entry.stat(follow_symlinks=False)))


def make_link(path: Path | str, target: str, *, to_folder: bool) -> None:
    """Windows follows a link only if it has backslashes, and was made as the right kind."""
    os.symlink(target.replace("/", os.sep), path, target_is_directory=to_folder)
    # Wine reports success and makes nothing.
    if IS_WINDOWS and not os.path.lexists(path):
        raise OSError(errno.ENOTSUP, "links cannot be made here", os.fspath(path))


def read_link(path: Path | str, *, dir_fd: int | None = None) -> str:
    return os.readlink(path, dir_fd=dir_fd).replace(os.sep, "/")


def patiently(change: Callable[_P, object], *arguments: _P.args, **options: _P.kwargs) -> None:
    """For renaming and deleting, which Windows refuses while another program has the file open."""
    for pause in _PAUSES if IS_WINDOWS else ():
        try:
            change(*arguments, **options)
            return
        except PermissionError:
            time.sleep(pause)
    change(*arguments, **options)


def composed_name(folder: str, name: str, listed: Collection[str]) -> str:
    """A listed name in Unicode form NFC, if the file system takes that for the same name, as those of macOS do."""
    if name.isascii():
        return name
    composed = unicodedata.normalize("NFC", name)
    if composed not in listed and os.path.lexists(os.path.join(folder, composed)):
        return composed
    return name


def program_path(name: str) -> str:
    """What to run for `name`. Left to itself, Windows looks in the current folder first, and only for an `.exe`."""
    if not IS_WINDOWS:
        return name
    for folder in filter(os.path.isabs, os.get_exec_path()):
        for suffix in (".exe", ".cmd", ".bat"):
            if os.path.isfile(candidate := os.path.join(folder, name + suffix)):
                return candidate
    raise FileNotFoundError(errno.ENOENT, "this program is not on the PATH", name)


def relative_if_possible(path: Path | str, start: Path | str) -> str:
    """No relative path leads to another drive."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
