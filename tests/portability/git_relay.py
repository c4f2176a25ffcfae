"""Lends the git of Linux to Python under Wine. The other end is `wine/git_client.py`."""

import json
import os
import re
import socketserver
import struct
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

EXIT_CODE, OUTPUT, ERRORS = 0, 1, 2


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    wine_prefix: Path


class _Call(socketserver.StreamRequestHandler):
    """Reads a line of JSON and then git's input. Answers in frames: a kind, a length and that many bytes."""

    disable_nagle_algorithm = True

    def handle(self) -> None:
        call = json.loads(self.rfile.readline())
        settings = {name: self._for_linux(value) for name, value in call["environment"].items()}
        command = ["git", *map(self._for_linux, call["arguments"])]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._sending = threading.Lock()
        folder = self._for_linux(call["folder"])
        with subprocess.Popen(command, cwd=folder, env=os.environ | settings, bufsize=0, **pipes) as git:
            threading.Thread(target=self._feed, args=(git.stdin,), daemon=True).start()
            errors = threading.Thread(target=self._forward, args=(git.stderr, ERRORS))
            errors.start()
            self._forward(git.stdout, OUTPUT)
            errors.join()
        self._send(EXIT_CODE, str(git.returncode).encode())

    def _for_linux(self, text: str) -> str:
        found = re.fullmatch(r"(file://)?/?([A-Za-z]:)([\\/].*)", text)
        if found is None:
            return text
        drive = (self.server.wine_prefix / "dosdevices" / found[2].lower()).resolve()
        return (found[1] or "") + str(drive).rstrip("/") + found[3].replace("\\", "/")

    def _feed(self, stream) -> None:
        with suppress(OSError, ValueError), stream:
            while data := self.rfile.read1():
                stream.write(data)

    def _forward(self, stream, kind: int) -> None:
        while data := stream.read(1 << 16):
            self._send(kind, data)

    def _send(self, kind: int, data: bytes) -> None:
        with self._sending:
            self.wfile.write(struct.pack("!BI", kind, len(data)) + data)


@contextmanager
def relaying_git(wine_prefix: Path) -> Iterator[int]:
    """Yields the port. Only for a private network namespace, as whoever connects can run git."""
    with _Server(("127.0.0.1", 0), _Call) as server:
        server.wine_prefix = wine_prefix
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
