"""A real Distribution registry on loopback."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.tools import require_tool


@dataclass
class Distribution:
    host: str
    folder: Path

    def blob_path(self, digest):
        name = digest.removeprefix("sha256:")
        return self.folder / "data/docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def stored_bytes(self):
        return sum(path.stat().st_size for path in (self.folder / "data").glob("docker/registry/v2/blobs/**/data"))

    def served_bytes(self):
        """The size of every answer so far, from the server's own access log."""
        time.sleep(0.2)  # A line is written just after its answer.
        return sum(map(int, re.findall(r'HTTP/1\.1" [0-9]{3} ([0-9]+)', (self.folder / "log").read_text())))

    def requests(self):
        time.sleep(0.2)
        return len(re.findall(r'"[A-Z]+ /v2/', (self.folder / "log").read_text()))

    def writes(self):
        """How many requests so far could have stored something."""
        time.sleep(0.2)
        return len(re.findall(r'"(?:POST|PUT|PATCH) /v2/', (self.folder / "log").read_text()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def distribution(folder, *, tls=None, auth=None):
    program, port = require_tool("docker-registry"), free_port()
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "version": 0.1,
        "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": f"127.0.0.1:{port}", "secret": "test", **({"tls": tls} if tls else {})},
        **({"auth": auth} if auth else {}),
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen([program, "serve", folder / "config.yml"], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert process.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield Distribution(f"127.0.0.1:{port}", folder)
    finally:
        process.kill()
        process.wait()
