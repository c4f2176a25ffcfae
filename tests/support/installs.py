"""Installing from plain dicts; and doing it while being killed, as another user, or among mounts."""

import ctypes
import itertools
import os
import signal
import stat
import sys
import tempfile
import traceback
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from agentpack.bundle.lock import Entry
from agentpack.core.digests import digest_of
from agentpack.installer.backups import Backups
from agentpack.installer.plan import make_plan
from agentpack.installer.work_folder import WorkFolder
from tests.support.projects import write_files

NOBODY = 65534
CHANGES = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.chown")
_CLONE_NEWNS, _MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 1, 32, 4096, 16384, 1 << 18

needs_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can be another user")


def entries(files):
    """A lock's entries for text, or a `Path` as a link."""
    return {
        path: Entry(link=str(content))
        if isinstance(content, Path)
        else Entry(digest_of(content.encode()), len(content.encode()))
        for path, content in files.items()
    }


def plan_for(root, old, new, **options):
    return make_plan(root, entries(old), entries(new), **options)


def carry_out(root, plan, new):
    work, backups = WorkFolder(root), Backups.inside(root)
    with work.opened():
        write_files(work.staging, new)
        work.apply(plan, backups)
    return backups


def change(root, old, new, **options):
    return carry_out(root, plan_for(root, old, new, **options), new)


def texts(folder):
    """Each file's text and each link's `Path`, as `write_files` takes them."""
    return {
        path.relative_to(folder).as_posix(): path.readlink() if path.is_symlink() else path.read_text()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def inodes(folder):
    """Changes if anything in `folder` is added, removed, replaced, written to or given another mode or owner."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        written = 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
        found[path.relative_to(folder).as_posix()] = (status.st_ino, status.st_mode, status.st_uid, written)
    return found


def killed_at(point, action):
    """Run `action` in a child that is killed just before its `point`th change to the disk. Returns whether it was."""
    count = itertools.count(1)

    def hook(event, _):
        if event in CHANGES and next(count) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    child = os.fork()
    if child == 0:
        try:
            sys.addaudithook(hook)
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def _mount(source, target, flags):
    if ctypes.CDLL(None, use_errno=True).mount(os.fsencode(source), os.fsencode(target), None, flags, None):
        raise OSError(ctypes.get_errno(), "cannot mount", target)


class Mounts:
    """Bind mounts in a mount namespace of this thread's own, which no other process sees."""

    def __init__(self):
        self._made = []
        if sys.platform != "linux" or ctypes.CDLL(None).unshare(_CLONE_NEWNS):
            pytest.skip("mounting is not permitted here")
        _mount("none", "/", _MS_REC | _MS_PRIVATE)

    def bind(self, source, target, *, read_only=False):
        _mount(source, target, _MS_BIND | _MS_REC)
        self._made.append(target)
        if read_only:
            _mount("none", target, _MS_BIND | _MS_REMOUNT | _MS_RDONLY)

    def close(self):
        while self._made:
            ctypes.CDLL(None).umount2(os.fsencode(self._made.pop()), 2)


@pytest.fixture
def mounts():
    with closing(Mounts()) as made:
        yield made


@pytest.fixture
def public_path():
    """Like `tmp_path`, but another user can reach it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


def give_away(folder):
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, NOBODY, NOBODY)
    return folder


@contextmanager
def as_nobody():
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@pytest.fixture(params=["by descriptor", "by path"])
def any_system(request, monkeypatch):
    """The second is how the installer works on a system with no `dir_fd` and no mount ids."""
    if request.param == "by path":
        monkeypatch.setattr("agentpack.installer.directory.HAS_DESCRIPTORS", False)
        monkeypatch.setattr("agentpack.installer.mounts._PATH_ONLY", None)
