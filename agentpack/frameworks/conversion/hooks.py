"""A hook. Its event, its tools and its input go by Claude Code's names, and `hook_adapter.py` translates as it runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.parts import quoted
from agentpack.frameworks.variables import Untranslatable

# Stands for the hook's own words in a reply.
TEXT = "{text}"
BLOCK = {"decision": "block", "reason": TEXT}
TOOL_EVENTS = ("PreToolUse", "PostToolUse")
# If the hook cannot give its verdict on one of these, the answer is no.
GUARDED_EVENTS = ("PreToolUse", "UserPromptSubmit")
_UNFILTERED_EVENTS = ("UserPromptSubmit", "Stop")
# Other tools do these jobs with Edit, Read and Bash, or not at all.
_CLAUDES_OWN = ("MultiEdit", "NotebookEdit", "NotebookRead", "PowerShell", "LS")
_CHANGING_TOOLS = ("Bash", "Edit", "Write")
_CARRIED_MEMBERS = ("type", "command", "bash", "powershell", "commandWindows", "args", "shell", "matcher", "name")
_TUNING_MEMBERS = ("timeout", "timeoutSec", "additionalContextLimit")
# Each makes a hook's own failure block the step.
_FAIL_CLOSED_MEMBERS = ("failClosed", "on_failure")


class Event(NamedTuple):
    name: str
    # The replies that stop the step, add to the model's context, and leave the choice to the user.
    block: Mapping[str, object] | None = None
    context: Mapping[str, object] | None = None
    ask: Mapping[str, object] | None = None


class Call(NamedTuple):
    """One of a tool's own tools, as its hooks see it."""

    neutral: str
    # Its input's members that have another neutral name.
    members: Mapping[str, str] = {}
    # The member that holds a patch, which amounts to an Edit or a Write for each of its files.
    patch: str | None = None
    # Whether its paths may be globs or folders.
    takes_globs: bool = False


@dataclass(frozen=True)
class HookFormat:
    # By neutral name. An event whose verdict or context the tool would drop is not listed.
    events: Mapping[str, Event]
    # By the tool's own name. A call whose input is not known is not listed.
    calls: Mapping[str, Call]
    # Globs for where a project keeps hooks.
    files: tuple[str, ...] = ()
    # The input's members that have another neutral name.
    members: Mapping[str, str] = field(default_factory=dict)
    # Further names of events -> their neutral names.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # The variables in which its hooks expect the plugin's folder.
    root_variables: tuple[str, ...] = ("CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT")
    default_seconds: int = 600
    units_per_second: int = 1
    # Whether events list groups of hooks, and not the hooks themselves.
    has_groups: bool = True
    # What a guard's entry says, so that its failure blocks.
    fail_closed: Mapping[str, object] = field(default_factory=dict)
    # The reply that changes nothing.
    silence: str = ""
    shows_messages: bool = False
    takes_plain_context: bool = False
    has_neutral_mcp_names: bool = False
    # Whether a plugin's hook starts in the plugin's folder.
    starts_in_plugin: bool = False

    def neutral_event(self, name: str) -> str | None:
        return next((neutral for neutral, event in self.events.items() if event.name == name), self.aliases.get(name))

    def own_calls(self, neutral: str) -> list[str]:
        is_change = neutral in ("Edit", "Write")
        return [own for own, call in self.calls.items() if call.neutral == neutral or (is_change and call.patch)]


@dataclass(frozen=True)
class HookSource:
    """One hook, as its file has it."""

    # Unique among the hooks of its format.
    name: str
    event: str
    definition: JsonObject
    path: str
    # The tool whose format it is in.
    tool: str
    reads_transcript: bool = False

    @property
    def fail_closed_members(self) -> list[str]:
        return [key for key in _FAIL_CLOSED_MEMBERS if self.definition.get(key) not in (None, False, "allow")]


class Trigger(NamedTuple):
    """When a hook runs in another tool."""

    # Neutral.
    event: str
    # Neutral tools, or values such as "startup". `None` is all.
    subjects: list[str] | None = None
    # As the other tool's entry has it.
    matcher: str | None = None


def nested(event: str, **members: object) -> JsonObject:
    return {"hookSpecificOutput": {"hookEventName": event, **members}}


def trigger_of(hook: HookSource, source: HookFormat, target: HookFormat) -> Trigger:
    """Raises `Untranslatable` unless its input and its way of blocking can mean the same in `target`."""
    event = source.neutral_event(hook.event)
    if event is None or event not in target.events:
        raise Untranslatable(f"this tool has no event that means the same as {quoted(hook.event)}")
    if hook.definition.get("type", "command") != "command":
        raise Untranslatable("it is not a command, and only its own tool runs hooks of its type")
    for key, value in hook.definition.items():
        if (
            value
            and key not in (*_CARRIED_MEMBERS, *_TUNING_MEMBERS, *_FAIL_CLOSED_MEMBERS)
            and (key, value) != ("cwd", ".")
        ):
            raise Untranslatable(f"only its own tool knows its member {quoted(key)}")
    if hook.fail_closed_members and event not in GUARDED_EVENTS and source.events[event].block:
        raise Untranslatable(f"only its own tool can keep to its {quoted(hook.fail_closed_members[0])} on this event")
    if hook.reads_transcript:
        raise Untranslatable("it reads the session's transcript, which each tool writes in a format of its own")
    names = None if event in _UNFILTERED_EVENTS else _alternatives(hook.definition.get("matcher"))
    return _tool_trigger(event, names, source, target) if event in TOOL_EVENTS else Trigger(event, names)


def _alternatives(matcher: object) -> list[str] | None:
    if matcher in (None, "", "*", ".*"):
        return None
    inner = re.sub(r"^\^?\((?:\?:)?(.*)\)\$?$|^\^(.*)\$$", r"\1\2", str(matcher))
    names = re.split(r"[|,\s]+", inner.strip())
    if not all(re.fullmatch(r"[\w-]+|mcp__[\w.*-]+", name) for name in names):
        raise Untranslatable("its matcher is a pattern, which would match other things in this tool")
    return names


def _tool_trigger(event: str, names: list[str] | None, source: HookFormat, target: HookFormat) -> Trigger:
    if names is None:
        for tool in _CHANGING_TOOLS:
            _own_names(tool, source, target)
        return Trigger(event)
    servers = [name for name in names if name.startswith("mcp__")]
    is_named_alike = source.has_neutral_mcp_names and target.has_neutral_mcp_names
    if servers and (not is_named_alike or any(name.startswith("mcp__plugin_") for name in servers)):
        raise Untranslatable("it is for an MCP server's tools, which go by other names in this tool")
    others = [name for name in names if name not in (*servers, *_CLAUDES_OWN)]
    tools = [source.calls[name].neutral if name in source.calls else name for name in others]
    own = [name for tool in tools for name in _own_names(tool, source, target)]
    if not own and not servers:
        raise Untranslatable("this tool has none of the tools that it is for")
    return Trigger(event, [*tools, *servers], "|".join(dict.fromkeys([*own, *servers])))


def _own_names(tool: str, source: HookFormat, target: HookFormat) -> list[str]:
    """The target's calls that amount to the neutral `tool`."""
    is_expressible = any(call.neutral == tool and not _is_only_patch(call) for call in source.calls.values())
    if not is_expressible or not target.own_calls(tool):
        raise Untranslatable(f"this tool cannot show it each use of {quoted(tool)} in the form that it expects")
    return target.own_calls(tool)


def _is_only_patch(call: Call) -> bool:
    return call.patch is not None and not call.members
