"""A scripted stand-in for a model, on the sandbox's own loopback: `model.py SCRIPT LOG COMMAND...`.

It serves while COMMAND runs, and appends each request to LOG. SCRIPT is a JSON list of tool calls. Each request
that offers tools gets the first unused call whose `when` text it holds, and otherwise a word that ends the turn.
It runs inside the sandbox, so it imports only the standard library.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8642
URL = f"http://127.0.0.1:{PORT}"

_LAST_WORD = "Done."
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def _anthropic(call: dict | None) -> list[dict]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": _LAST_WORD}
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
    message = {"id": f"message-{call and call['id']}", "type": "message", "role": "assistant", "model": "scripted"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(call: dict | None) -> list[dict]:
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": _LAST_WORD}]}
    if call:
        item = {"type": "function_call", "call_id": call["id"], "name": call["name"]}
        item |= {"namespace": call.get("namespace"), "arguments": json.dumps(call["arguments"])}
    return [
        {"type": "response.created", "response": {"id": "response"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response"}},
    ]


def _chat(call: dict | None) -> list[dict]:
    delta = {"role": "assistant", "content": _LAST_WORD}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        request = {"index": 0, "id": call["id"], "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [request]}
    chunk = {"id": "chat", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    return [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]},
    ]


def _gemini(call: dict | None) -> list[dict]:
    part = {"functionCall": {"name": call["name"], "args": call["arguments"]}} if call else {"text": _LAST_WORD}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


# By how the path of a request ends.
_PROTOCOLS = {
    "/messages": _anthropic,
    "/responses": _responses,
    "/chat/completions": _chat,
    ":streamGenerateContent": _gemini,
}


class _Model(ThreadingHTTPServer):
    def __init__(self, calls: list[dict], log: Path) -> None:
        super().__init__(("127.0.0.1", PORT), _Handler)
        self._calls = [call | {"id": f"call_{number}"} for number, call in enumerate(calls)]
        self._log = log
        self._lock = threading.Lock()

    def next_call(self, request: dict) -> dict | None:
        text = json.dumps(request)
        with self._lock, self._log.open("a") as log:
            print(text, file=log)
            for call in self._calls if request.get("tools") else []:
                if call["when"] in text:
                    self._calls.remove(call)
                    return call
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        protocol = next((reply for ending, reply in _PROTOCOLS.items() if path.endswith(ending)), None)
        if protocol is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(self.server.next_call(request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def _raise_loopback() -> None:
    """A new network namespace has only a loopback interface, and that is down."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def main(script: str, log: str, *command: str) -> int:
    _raise_loopback()
    model = _Model(json.loads(script), Path(log))
    threading.Thread(target=model.serve_forever, daemon=True).start()
    return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
