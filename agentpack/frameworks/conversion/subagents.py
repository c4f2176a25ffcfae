"""A subagent. Its tools go by Claude Code's names, which most tools know."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from agentpack.frameworks.conversion.source import Source
from agentpack.frameworks.parts import quoted
from agentpack.frameworks.variables import Untranslatable

# Stands for the tools of every MCP server.
MCP = "mcp__*"
EDITING = frozenset(("Edit", "Write"))
READING = frozenset(("Read", "Glob", "Grep", "WebFetch", "WebSearch", "TodoWrite", "AskUserQuestion"))
EVERY_TOOL = READING | EDITING | {"Bash", "Agent", "Skill", MCP}
_OLD_NAMES = {"Task": "Agent", "MultiEdit": "Edit"}
# A subagent does its work without these, so one that is allowed only in part is dropped.
_DELEGATING = ("Agent", "Workflow", "Skill")

# A tool's own name -> the neutral tools that it amounts to.
ToolNames = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Agent:
    description: str
    prompt: str
    # `None` is all that the session has.
    tools: frozenset[str] | None = None
    # It may change nothing, not even through the shell.
    is_read_only: bool = False
    max_turns: int | None = None

    @property
    def allowed(self) -> frozenset[str] | None:
        """For a tool that has a list of tools, and no read-only mode."""
        if self.is_read_only:
            return READING if self.tools is None else READING & self.tools
        return self.tools

    def own_tools(self, names: ToolNames) -> list[str] | None:
        """A tool that the target lacks is dropped, which only narrows."""
        allowed = self.allowed
        if allowed is None:
            return None
        for own, group in names.items():
            if EDITING.issubset(group) and len(allowed & EDITING) == 1:
                raise Untranslatable(f"it may use only one of Edit and Write, and this tool's {quoted(own)} is both")
        return [own for own, group in names.items() if allowed.issuperset(group)]

    def refuse_limits(self) -> None:
        if self.allowed is not None:
            raise Untranslatable("it is limited to some tools, and this tool cannot limit a subagent's")


def read_markdown_agent(source: Source, names: ToolNames | None = None) -> Agent:
    """Several tools share `agents/`, so each one's limits count. `names` are the format's own names for tools."""
    source.refuse_limits("hooks", "isolation", "permission", "agents", "disable-model-invocation")
    if source.member("kind") == "remote" or any(key.startswith("agent_card") for key in source.header):
        raise Untranslatable("it is a remote agent")
    mode = source.limit("permissionMode")
    if mode == "dontAsk":
        raise Untranslatable('its "permissionMode" limits it in a way that only its own tool can')
    tools = _allowed(source, names or {})
    denied = [name for key in ("disallowedTools", "disallowed-tools") for name in _listed(source.limit(key))]
    if denied:
        tools = (EVERY_TOOL if tools is None else tools) - _denied(denied)
    return Agent(
        source.member("description"),
        source.body(),
        tools,
        is_read_only=mode == "plan" or bool(source.limit("readonly")),
        max_turns=turns(source, "maxTurns", "max_turns"),
    )


def turns(source: Source, *keys: str) -> int | None:
    values = (source.header.get(key) for key in keys)
    return next((value for value in values if type(value) is int and value > 0), None)


def _allowed(source: Source, names: ToolNames) -> frozenset[str] | None:
    value = source.limit("tools")
    listed = _listed(value)
    if value is None or "*" in listed:
        return None
    tools: set[str] = set()
    for spelling in listed:
        name, bracket, _ = spelling.partition("(")
        name = _OLD_NAMES.get(name, name)
        if bracket and name not in _DELEGATING:
            raise Untranslatable(f"only its own tool can allow {quoted(name)} in part")
        if not bracket:
            tools.update(names.get(name.lower(), (name,)))
    return EVERY_TOOL & tools


def _denied(spellings: Iterable[str]) -> set[str]:
    denied: set[str] = set()
    for spelling in spellings:
        name, bracket, _ = spelling.partition("(")
        name = MCP if name.startswith("mcp") else _OLD_NAMES.get(name, name)
        if (bracket and name not in _DELEGATING) or (name != MCP and not name.isalpha()):
            raise Untranslatable(f"only its own tool can deny {quoted(spelling)}")
        denied.update(tool for tool in EVERY_TOOL if tool.lower() == name.lower())
    return denied


def _listed(value: object) -> list[str]:
    if isinstance(value, str):
        return re.findall(r"(?:[^\s,(]++|\([^()]*+\)|\()++", value)
    if value is None or (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return value or []
    raise Untranslatable("its tools are not a list of names")
