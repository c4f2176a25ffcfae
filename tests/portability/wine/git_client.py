"""Under Wine, hands each git command to `git_relay.py`. No program is started, which would take Wine a second."""

import io
import json
import os
import socket
import struct
import subprocess
from pathlib import Path

_EXIT_CODE, _OUTPUT = 0, 1


class _Answers(io.RawIOBase):
    """Reads as git's output, and keeps its errors and its exit code on the way."""

    def __init__(self, connection: socket.socket) -> None:
        self._frames = connection.makefile("rb")
        self._unread = b""
        self.errors = b""
        self.code: int | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer) -> int:
        while not self._unread and self.code is None:
            kind, size = struct.unpack("!BI", self._frames.read(5))
            data = self._frames.read(size)
            if kind == _EXIT_CODE:
                self.code = int(data)
            elif kind == _OUTPUT:
                self._unread = data
            else:
                self.errors += data
        taken, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


class RelayedGit:
    """As much of `Popen` as agentpack and its tests use with git."""

    def __init__(self, args: list, *, env=None, cwd=None, text=False, **_) -> None:
        self.args, self._is_text = args, text
        self._connection = socket.create_connection(("127.0.0.1", int(os.environ["RELAY_PORT"])))
        self._answers = _Answers(self._connection)
        self.stdin, self.stdout = self._connection.makefile("wb"), io.BufferedReader(self._answers)
        settings = {name: value for name, value in (env or os.environ).items() if name.startswith(("GIT_", "XDG_"))}
        call = {"arguments": list(map(str, args[1:])), "folder": os.path.abspath(cwd or "."), "environment": settings}
        self._connection.sendall(json.dumps(call).encode() + b"\n")

    def communicate(self, data=None, timeout=None) -> tuple:
        self._connection.sendall(data or b"")
        self._connection.shutdown(socket.SHUT_WR)
        streams = self.stdout.read(), self._answers.errors
        return tuple(stream.decode() for stream in streams) if self._is_text else streams

    def poll(self) -> int | None:
        return self._answers.code

    returncode = property(poll)

    def kill(self) -> None:
        self._connection.close()

    def __enter__(self) -> "RelayedGit":
        return self

    def __exit__(self, *_) -> None:
        if self.poll() is None:
            self.communicate()
        self._connection.close()


class Popen(subprocess.Popen):
    def __new__(cls, args, *others, **options):
        if isinstance(args, list) and Path(args[0]).stem.lower() == "git":
            return RelayedGit(args, **options)
        return super().__new__(cls)
