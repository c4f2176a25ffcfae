"""Hooks, in the form that Claude Code began and most tools follow: events, each with groups of commands."""

from agentpack.core.digests import digest_of
from agentpack.core.jsondata import JsonObject, texts_in
from agentpack.frameworks.effects import Effect, fingerprint
from agentpack.frameworks.members import descriptive
from agentpack.frameworks.readers import Member, Shape, command_line, config

# A hook on any other event can refuse or redact something, so taking it away may allow more.
_ONLOOKING_EVENTS = ("sessionstart", "sessionend", "notification")
_COMMAND_MEMBERS = ("command", "bash", "powershell", "windows", "linux", "osx", "commandWindows")
# Each hook's definition repeats what its group says, up to this size.
_LARGEST_REPEATED = 2048
_DESCRIPTIVE = ("description", "statusMessage", "comment")
# Text that is matched or shown to a model, and not run.
_NOT_RUN = ("matcher", "prompt", "if", "type", "name")


def hooks(member: Member) -> None:
    if not isinstance(member.value, dict):
        member.unreadable("these hooks are not listed by event", ["hook"])
        return
    for event in member.children():
        if not isinstance(event.value, list):
            event.unreadable("this event's hooks are not a list", ["hook"])
            continue
        for entry in event.children():
            _entry(entry, event.key)


def hook(member: Member, event: str, around: JsonObject | None = None) -> None:
    """One hook. `around` holds what its group says, such as the matcher."""
    if not isinstance(member.value, dict):
        member.unreadable("this hook is not an object", ["hook"])
        return
    definition = {key: value for key, value in member.value.items() if key not in _DESCRIPTIVE}
    started = {key: value for key, value in definition.items() if key not in _NOT_RUN}
    if around is not None and "matcher" in definition:
        definition["its own matcher"] = definition.pop("matcher")
    for key, value in (around or {}).items():
        definition[key if key == "matcher" else f"its group's {key}"] = value
    commands = [command_line(definition[key], definition.get("args")) for key in _COMMAND_MEMBERS if key in definition]
    removal: Effect = "narrowed" if event.lower() in _ONLOOKING_EVENTS else "widened"
    urls = texts_in(definition.get("url"))
    member.grant("hook", event, definition, commands=commands, urls=urls, starts=started, removal=removal)


def _entry(entry: Member, event: str) -> None:
    is_group = isinstance(entry.value, dict) and isinstance(entry.value.get("hooks"), list)
    if not is_group or any(key in entry.value for key in _COMMAND_MEMBERS):
        hook(entry, event)
        return
    around = {key: value for key, value in entry.value.items() if key not in ("hooks", *_DESCRIPTIVE)}
    if len(fingerprint(around)) > _LARGEST_REPEATED:
        entry._replace(value=around).unknown("this group of hooks says more than any tool is known to read")
        around = {"content": digest_of(fingerprint(around).encode())}
    for inner in entry.child("hooks").children():
        hook(inner, event, around)


def _bare_event(member: Member) -> None:
    """Some tools also take a file of events with no `hooks` around them."""
    if isinstance(member.value, list):
        hooks(member._replace(pointer=member.pointer[:-1], label=(), value={member.key: member.value}))
    else:
        member.unknown()


def _modules(member: Member) -> None:
    """Claude Code imports these, and they add hooks of their own."""
    member.grant("hook", "modules", {"modules": member.value}, starts=member.value, removal="widened")


HOOKS_FILE = Shape({**descriptive("$schema description version"), "hooks": hooks, "modules": _modules}, _bare_event)
read_hooks = config(HOOKS_FILE)
