"""A subagent. Its tools go by Claude Code's names, which most tools know."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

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
NEUTRAL_NAMES: ToolNames = {tool: (tool,) for tool in EVERY_TOOL - {MCP}}


@dataclass(frozen=True)
class Agent:
    description: str
    prompt: str
    # `None` is all that the session has.
    tools: frozenset[str] | None = None
    # It may change nothing, not even through the shell.
    is_read_only: bool = False
    max_turns: int | None = None
    # Each tool that its file lists, with the neutral tools that it amounts to.
    listed: ToolNames = field(default_factory=dict)
    # Its file's members that are no limits, and that no conversion carries.
    lost_members: tuple[str, ...] = ()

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
        kept = [own for own, group in names.items() if allowed.issuperset(group)]
        if not kept and (allowed or self.listed):
            raise Untranslatable("this tool can give it none of the tools that it may use")
        return kept

    def lost_tools(self, names: ToolNames) -> list[str]:
        """Those that it lists, and does not get from a tool with these `names`."""
        allowed = self.allowed or frozenset()
        kept = {tool for group in names.values() if allowed.issuperset(group) for tool in group}
        return [spelling for spelling, group in self.listed.items() if kept.isdisjoint(group)]

    def refuse_limits(self) -> None:
        if self.allowed is not None:
            raise Untranslatable("it is limited to some tools, and this tool cannot limit a subagent's")
        self.refuse_turn_limit()

    def refuse_turn_limit(self) -> None:
        if self.max_turns is not None:
            raise Untranslatable(f"it is limited to {self.max_turns} turns, and this tool cannot limit a subagent's")


def read_markdown_agent(source: Source, names: ToolNames | None = None) -> Agent:
    """Several tools share `agents/`, so each one's limits count. `names` are the format's own names for tools."""
    source.refuse_limits("hooks", "isolation", "permission", "agents", "disable-model-invocation", "timeout_mins")
    if source.member("kind") == "remote" or any(key.startswith("agent_card") for key in source.header):
        raise Untranslatable("it is a remote agent")
    mode = source.limit("permissionMode")
    if mode == "dontAsk":
        raise Untranslatable('its "permissionMode" limits it in a way that only its own tool can')
    listed = _listed_tools(source, names or {})
    tools = None if listed is None else EVERY_TOOL & {tool for group in listed.values() for tool in group}
    denied = [name for key in ("disallowedTools", "disallowed-tools") for name in _listed(source.limit(key))]
    if denied:
        tools = (EVERY_TOOL if tools is None else tools) - _denied(denied)
    carried = ["tools", "disallowedTools", "disallowed-tools", "readonly", "maxTurns", "max_turns", "kind"]
    return Agent(
        source.member("description"),
        source.body(),
        tools,
        is_read_only=mode == "plan" or bool(source.limit("readonly")),
        max_turns=turns(source, "maxTurns", "max_turns"),
        listed=listed or {},
        lost_members=other_members(source, *carried, *(["permissionMode"] if mode == "plan" else [])),
    )


def turns(source: Source, *keys: str) -> int | None:
    counts = []
    for key in keys:
        value = source.limit(key)
        if type(value) is int and value > 0:
            counts.append(value)
        elif value is not None:
            raise Untranslatable(f"its {quoted(key)} is not a number of turns")
    return min(counts, default=None)


def other_members(source: Source, *carried: str) -> tuple[str, ...]:
    given = (str(key) for key, value in source.header.items() if value not in (None, "", [], {}))
    return tuple(key for key in given if key not in ("name", "description", *carried))


def _listed_tools(source: Source, names: ToolNames) -> ToolNames | None:
    value = source.limit("tools")
    listed = _listed(value)
    if value is None or "*" in listed:
        return None
    tools: dict[str, tuple[str, ...]] = {}
    for spelling in listed:
        name, bracket, _ = spelling.partition("(")
        name = _OLD_NAMES.get(name, name)
        if bracket and name not in _DELEGATING:
            raise Untranslatable(f"only its own tool can allow {quoted(name)} in part")
        tools[spelling] = () if bracket else names.get(name.lower(), (name,))
    return tools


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
