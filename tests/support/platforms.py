"""Fixtures that simulate Windows and macOS."""

import errno
import os
import sys
import unicodedata

import pytest

from agentpack.core import system


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(system, "IS_WINDOWS", True)
    if sys.platform != "win32":
        monkeypatch.setattr(system, "program_path", lambda name: name)


@pytest.fixture
def no_links(windows, monkeypatch):
    """Windows, for an account that may not make links."""

    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", refuse)


@pytest.fixture
def decomposing(monkeypatch):
    """As on macOS, a name in Unicode form NFD is also found under its composed spelling."""
    lexists = os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: lexists(unicodedata.normalize("NFD", os.fspath(path))))
