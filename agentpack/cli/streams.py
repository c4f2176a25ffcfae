"""Standard streams that may be closed, full, or without a reader."""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import TextIO


def prepare_streams() -> None:
    """After this all three exist. A closed input is empty, and writing to a closed output raises `OSError`."""
    # Each stand-in takes the lowest free descriptor, which keeps a file that is opened later from getting it.
    if sys.stdin is None:
        sys.stdin = _stand_in("r")
    if sys.stdout is None:
        sys.stdout = _stand_in("w")
    if sys.stderr is None:
        sys.stderr = _stand_in("w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected output has the same bytes on every system.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    if sys.platform == "win32" and isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8", errors="surrogateescape")


def can_show_and_ask() -> bool:
    """Whether a person would see a review, and could answer the question under it."""
    return is_terminal(sys.stdin) and is_terminal(sys.stderr)


def is_terminal(stream: TextIO | None) -> bool:
    if stream is None or not stream.isatty():
        return False
    if sys.platform == "win32":
        # `isatty` is also true of NUL, where nobody would answer.
        import ctypes
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))
    return True


def _stand_in(mode: str) -> TextIO:
    descriptor = os.open(os.devnull, os.O_RDONLY)
    return io.TextIOWrapper(io.FileIO(descriptor, mode, closefd=False), encoding="utf-8")


def give_up_output(cause: OSError) -> None:
    """Says why, where that is still possible, and keeps Python from failing again when it flushes at exit."""
    # A reader that has left, such as `head`, has had all that it wanted.
    is_broken_on_windows = sys.platform == "win32" and cause.errno == errno.EINVAL
    if not (isinstance(cause, BrokenPipeError) or is_broken_on_windows):
        with suppress(OSError):
            sys.stderr.write(f"error[disk-error]: the output could not be written: {cause.strerror}\n")
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
