"""Builds images and runs a pod's containers, with no container engine and no image from elsewhere."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from tests.support.projects import write_files
from tests.support.tools import require_tool, run_tool

_PATH = "/usr/local/bin:/usr/bin:/bin"


class Images:
    """Buildah, with a store of its own."""

    def __init__(self, folder):
        self._store = ("--root", folder / "store", "--runroot", folder / "run", "--storage-driver", "vfs")
        self._roots = {}

    def _buildah(self, *arguments, **options):
        return run_tool("buildah", *self._store, *arguments, **options)

    def build(self, folder, *flags, check=True):
        return self._buildah("build", "--isolation", "chroot", "--pull-never", *flags, cwd=folder, check=check)

    def add_python(self, name, wheels):
        """A stand-in for the official image: this Python, a shell, and a pip that finds only `wheels`."""
        container = self._buildah("from", "scratch").stdout.strip()
        root = Path(self._buildah("mount", container).stdout.strip())
        _copy_python(root)
        shutil.copytree(wheels, root / "index")
        write_files(root, {"etc/pip.conf": "[global]\nno-index = true\nfind-links = /index\ncompile = false\n"})
        (root / "tmp").mkdir()
        self._buildah("config", "--env", f"PATH={_PATH}", container)
        self._buildah("commit", "--quiet", container, name)

    def root_of(self, image):
        if image not in self._roots:
            container = self._buildah("from", "--pull-never", image).stdout.strip()
            self._roots[image] = Path(self._buildah("mount", container).stdout.strip())
        return self._roots[image]


def _copy_python(root):
    library, programs = Path(sysconfig.get_path("stdlib")), root / "usr/local/bin"
    unused = ("site-packages", "test", "idlelib", "config-*", "*.opt-?.pyc", "_tkinter*", "EXTERNALLY-MANAGED")
    shutil.copytree(library, root / "usr/local/lib" / library.name, ignore=shutil.ignore_patterns(*unused))
    copies = {
        programs / "python": sys.executable,
        root / "bin/sh": require_tool("sh"),
        root / "usr/bin/setpriv": require_tool("setpriv"),
    }
    # Wheels expect the C++ library and the old parts of glibc, which Python itself may not load.
    linked = run_tool("ldd", *copies.values(), *library.glob("lib-dynload/*.so")).stdout
    needed = {Path(path) for path in re.findall(r"=> (/\S+)", linked)}
    system = next(path.parent for path in needed if path.name == "libc.so.6")
    for name in ("libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1"):
        needed.add(system / name)
    copies |= {root / "usr/lib" / path.name: path for path in sorted(needed)}
    copies |= {root / loader: f"/{loader}" for loader in re.findall(r"(?m)^\s+/(\S+) \(", linked)}
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    [wheel] = (library / "ensurepip/_bundled").glob("pip-*.whl")
    shutil.unpack_archive(wheel, root / "usr/local/lib" / library.name / "site-packages", "zip")
    write_files(programs, {"pip": '#!/bin/sh\nexec python -m pip "$@"\n'})
    (programs / "pip").chmod(0o755)


def run_in(root, command, user, mounts=(), variables=(), groups=()):
    """With a read-only root and no capabilities. Each mount is a folder, a path and whether it is read-only."""
    sandbox = ["--die-with-parent", "--ro-bind", root, "/"]
    for folder, path, is_read_only in [*mounts, (None, "/dev", False), (None, "/proc", False)]:
        (root / path.lstrip("/")).mkdir(exist_ok=True)
        if folder is not None:
            sandbox += ["--ro-bind" if is_read_only else "--bind", folder, path]
    sandbox += ["--dev", "/dev", "--proc", "/proc", "--chdir", "/"]
    uid, gid = user
    identity = [f"--reuid={uid}", f"--regid={gid}", f"--groups={','.join(map(str, [gid, *groups]))}"]
    dropping = ["/usr/bin/setpriv", *identity, "--no-new-privs", "--bounding-set=-all"]
    # Runtimes give this home to a user whom the image does not know.
    environment = {"PATH": _PATH, "HOME": "/", **dict(variables)}
    return run_tool("bwrap", *sandbox, *dropping, *command, env=environment, check=False)


class Pod:
    """The parts of a pod's specification that decide what its processes may read and write."""

    def __init__(self, spec, images, folder):
        self.spec, self._images, self._folder = spec, images, folder
        for volume in spec["volumes"]:
            self.volume(volume["name"]).mkdir(parents=True, mode=0o755)

    def volume(self, name):
        return self._folder / name

    def project(self, source, files):
        """Fills the volume of a ConfigMap or a Secret, whose files the kubelet shows through links."""
        for volume in self.spec["volumes"]:
            reference = volume.get("configMap") or volume.get("secret") or {}
            if source in (reference.get("name"), reference.get("secretName")):
                links = {name: Path("..data", name) for name in files} | {"..data": Path("..current")}
                folder = write_files(self.volume(volume["name"]), links)
                for path in write_files(folder / "..current", files).iterdir():
                    path.chmod(reference.get("defaultMode", 0o644))

    def start(self):
        """Runs the containers in turn, and returns the result of the last one or of the first that fails."""
        self._apply_fs_group()
        for container in (*self.spec["initContainers"], *self.spec["containers"]):
            result = self._run(container)
            if result.returncode:
                break
        return result

    def _apply_fs_group(self):
        for path in self._folder.rglob("*"):
            if not path.is_symlink():
                os.chown(path, -1, self.spec["securityContext"]["fsGroup"])
                path.chmod(path.stat().st_mode | (0o2770 if path.is_dir() else 0o660))

    def _run(self, container):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        security = self.spec["securityContext"]
        return run_in(
            self._images.root_of(container["image"]),
            [*container["command"], *container.get("args", ())],
            user=(security["runAsUser"], security["runAsGroup"]),
            groups=[security["fsGroup"]],
            mounts=[(self.volume(at["name"]), at["mountPath"], at.get("readOnly")) for at in container["volumeMounts"]],
            variables=[(variable["name"], variable["value"]) for variable in container.get("env", ())],
        )
