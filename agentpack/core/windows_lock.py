"""Windows cannot lock a folder, so a named mutex stands for it. The system frees one whose owner is killed."""

import ctypes
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"

_ACCESS_DENIED, _TIMED_OUT, _FAILED = 5, 0x102, 0xFFFFFFFF
# Ctrl-C is noticed only between waits.
_WAIT_MILLISECONDS = 100

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateMutexW.argtypes = (wintypes.LPVOID, wintypes.BOOL, wintypes.LPCWSTR)
_kernel.CreateMutexW.restype = wintypes.HANDLE
_kernel.WaitForSingleObject.argtypes = (wintypes.HANDLE, wintypes.DWORD)
_kernel.WaitForSingleObject.restype = wintypes.DWORD
_kernel.ReleaseMutex.argtypes = _kernel.CloseHandle.argtypes = (wintypes.HANDLE,)


@contextmanager
def folder_mutex(folder: Path) -> Iterator[None]:
    os.stat(folder)  # A missing folder is an error, as on other systems.
    spelling = os.fsencode(os.path.normcase(os.path.realpath(folder)))
    mutex = _open(f"Global\\agentpack-{hashlib.sha256(spelling).hexdigest()}")
    try:
        _acquire(mutex)
        yield
    finally:
        _kernel.ReleaseMutex(mutex)
        _kernel.CloseHandle(mutex)


def _open(name: str) -> int:
    while True:
        mutex: int | None = _kernel.CreateMutexW(None, False, name)
        if mutex:
            return mutex
        if ctypes.get_last_error() != _ACCESS_DENIED:
            raise ctypes.WinError(ctypes.get_last_error())
        # It is another user's, and is gone once that user's runs have ended.
        time.sleep(_WAIT_MILLISECONDS / 1000)


def _acquire(mutex: int) -> None:
    outcome = _TIMED_OUT
    while outcome == _TIMED_OUT:
        outcome = _kernel.WaitForSingleObject(mutex, _WAIT_MILLISECONDS)
    if outcome == _FAILED:
        raise ctypes.WinError(ctypes.get_last_error())
