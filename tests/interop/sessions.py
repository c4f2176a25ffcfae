"""Gives each tool one prompt, with the scripted model behind it, and returns what the tool sent to that model."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

from tests.interop import model
from tests.interop.sandbox import NoAnswer, Sandbox


class Call(NamedTuple):
    """A tool call that the model makes, once a request holds the text `when`."""

    name: str
    arguments: dict
    when: str = ""
    namespace: str | None = None


def _claude(prompt: str) -> list[str]:
    variables = [f"ANTHROPIC_BASE_URL={model.URL}", "ANTHROPIC_API_KEY=none"]
    return [*variables, "claude", "--print", prompt, "--permission-mode=default", "--allowedTools=Bash,Write"]


def _codex(prompt: str) -> list[str]:
    provider = f'model_providers.scripted={{name="scripted",base_url="{model.URL}/v1",wire_api="responses"}}'
    settings = ["-c", provider, "-c", "model_provider=scripted", "--model=scripted"]
    # The flag stands for the yes that a user gives to each hook in `/hooks`.
    return ["codex", "exec", *settings, "--sandbox=danger-full-access", "--dangerously-bypass-hook-trust", prompt]


def _gemini(prompt: str) -> list[str]:
    variables = [f"GOOGLE_GEMINI_BASE_URL={model.URL}", "GEMINI_API_KEY=none"]
    return [*variables, "gemini", "--model=gemini-2.5-pro", "--yolo", "--prompt", prompt]


def _opencode(prompt: str) -> list[str]:
    options = {"baseURL": f"{model.URL}/v1", "apiKey": "none"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    settings = json.dumps({"provider": {"scripted": provider}, "model": "scripted/scripted"})
    name, _, arguments = prompt.partition(" ")
    words = ["--command", name[1:], arguments] if name.startswith("/") else [prompt]
    return [f"OPENCODE_CONFIG_CONTENT={settings}", "opencode", "run", *words]


def _copilot(prompt: str) -> list[str]:
    variables = ["COPILOT_OFFLINE=true", f"COPILOT_PROVIDER_BASE_URL={model.URL}/v1", "COPILOT_MODEL=scripted"]
    return [*variables, "copilot", "--no-auto-update", "--allow-all-tools", "--prompt", prompt]


_COMMAND_LINES: dict[str, Callable[[str], list[str]]] = {
    "claude-code": _claude,
    "codex": _codex,
    "gemini-cli": _gemini,
    "opencode": _opencode,
    "copilot": _copilot,
}


def converse(box: Sandbox, tool: str, prompt: str, calls: Sequence[Call] = (), may_refuse: bool = False) -> list[dict]:
    """With `may_refuse`, the tool may fail before it asks the model, as some do for an unknown command."""
    log = box.home / "requests.jsonl"
    log.write_text("")
    script = json.dumps([call._asdict() for call in calls])
    with suppress(NoAnswer) if may_refuse else nullcontext():
        box.run(sys.executable, "-I", model.__file__, script, str(log), "env", *_COMMAND_LINES[tool](prompt))
    requests = [json.loads(line) for line in log.read_text().splitlines()]
    if not requests and not may_refuse:
        raise NoAnswer("the tool sent nothing to the model")
    return requests
