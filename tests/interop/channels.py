"""The three ways in which the tools take requests on their standard input."""

import json
from itertools import count
from subprocess import Popen

from tests.interop.sandbox import NoAnswer


class JsonLines:
    """JSON-RPC, with one message on each line."""

    def __init__(self, process: Popen) -> None:
        self._input, self._output = process.stdin, process.stdout
        self._numbers = count(1)

    def call(self, method: str, **params: object) -> dict:
        number = next(self._numbers)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        while True:
            message = self.receive()
            if message.get("id") == number and "method" not in message:
                break
        if "error" in message:
            raise NoAnswer(f"{method}: {message['error']}")
        return message["result"]

    def send(self, message: dict) -> None:
        self._input.write(self._frame(json.dumps(message).encode()))
        self._input.flush()

    def receive(self) -> dict:
        return json.loads(self._line())

    def finish(self) -> None:
        """Lets the tool end by itself, after the work that it has begun."""
        self._input.close()
        self._output.read()

    def _frame(self, body: bytes) -> bytes:
        return body + b"\n"

    def _line(self) -> bytes:
        line = self._output.readline()
        if not line:
            raise NoAnswer("the tool ended before it answered")
        return line


class JsonFrames(JsonLines):
    """JSON-RPC, with a Content-Length header before each message."""

    def receive(self) -> dict:
        length = int(self._line().removeprefix(b"Content-Length:"))
        self._line()
        return json.loads(self._output.read(length))

    def _frame(self, body: bytes) -> bytes:
        return f"Content-Length: {len(body)}\r\n\r\n".encode() + body


class ClaudeControl(JsonLines):
    """The control requests of Claude Code's SDK."""

    def call(self, method: str, **params: object) -> dict:
        request = {"subtype": method, **params}
        self.send({"type": "control_request", "request_id": str(next(self._numbers)), "request": request})
        while True:
            message = self.receive()
            if message["type"] == "control_response":
                break
        if message["response"]["subtype"] != "success":
            raise NoAnswer(f"{method}: {message['response']}")
        return message["response"]["response"]
