"""A small HTTP server on loopback that hands each request to a function."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes = field(repr=False)

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qs(urlsplit(self.target).query)


@dataclass
class Answer:
    # 0 closes the connection without a word.
    status: int
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)
    # Break the connection after this many bytes of the body.
    cut_at: int | None = None


@contextmanager
def serving(respond, tls=None):
    """Yields `127.0.0.1:port`. With a server's `ssl.SSLContext` it speaks HTTPS."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            length = int(self.headers.get("Content-Length", 0))
            request = Request(self.command, self.path, dict(self.headers), self.rfile.read(length))
            answer = respond(request) if len(request.body) == length else Answer(0)
            self.close_connection = answer.status == 0 or answer.cut_at is not None
            if answer.status:
                body = json.dumps(answer.body).encode() if isinstance(answer.body, dict) else answer.body
                self.send_response(answer.status)
                for name, value in {"Content-Length": len(body), **answer.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body[: answer.cut_at])

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = handle_any

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
