"""Tells mounts apart. A bind mount has the device number of its source, so Linux is asked for the mount's own id."""

import os
import re

_DESCRIPTOR_INFO = "/proc/self/fdinfo"
_MOUNT_ID = re.compile(rb"^mnt_id:\s*(\d+)", re.MULTILINE)
# Opens a file of any type and mode, without reading it. `None` on other systems than Linux.
_PATH_ONLY: int | None = getattr(os, "O_PATH", None)


def mount_id(name: str, folder: int | None) -> int | None:
    """The mount that `name` in the open `folder` is on, or `None` where the system does not say."""
    if _PATH_ONLY is None:
        return None
    descriptor = os.open(name, _PATH_ONLY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        with open(f"{_DESCRIPTOR_INFO}/{descriptor}", "rb", buffering=0) as file:
            found = _MOUNT_ID.search(file.read())
    except FileNotFoundError:
        found = None
    finally:
        os.close(descriptor)
    if found is None:
        return None
    return int(found[1])
