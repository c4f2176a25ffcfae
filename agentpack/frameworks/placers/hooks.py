"""Places hooks. Each entry starts the adapter with a plan, which holds the package's own command."""

import math
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.digests import digest_of
from agentpack.core.jsondata import JsonObject, pretty, texts_in
from agentpack.frameworks.conversion.hooks import GUARDED_EVENTS, TOOL_EVENTS, HookFormat, HookSource, trigger_of
from agentpack.frameworks.placement import Generated, Setting
from agentpack.frameworks.placers.draft import GENERATED, Draft
from agentpack.frameworks.variables import Untranslatable

# For a tool that starts hooks where the session is, which may be a subfolder.
UP_TO_PROJECT = f'until [ -f {PACKAGE_LOCK_PATH} ] || [ "$PWD" = / ]; do cd .. || break; done'
_ADAPTER = f"{GENERATED}/hook_adapter.py"
# The adapter gives up first, so that it can still answer for a guard.
_SPARE_SECONDS = 5
_GROUPS_OWN = "its group's "
_ROOT = "CLAUDE_PLUGIN_ROOT"
_IN_PROJECT = re.compile(r"""(?:\$\{?\w+_PROJECT_DIR\}?|\$\(git rev-parse --show-toplevel\))(?="?/([\w./-]+))""")
_RELATIVE = re.compile(r"""(?<![^\s;&|(])(?=["']?([\w.][\w./-]*))""")
_SCRIPT = re.compile(r".*(?:/.*|\.(?:sh|py|[cm]?js|ts|rb))")


class Entry(NamedTuple):
    """One item for the list of an event, by the tool's own name for that."""

    event: str
    value: JsonObject


def hook_entries(draft: Draft, target: HookFormat, to_top: str = "") -> list[Entry]:
    """`to_top` is a command that changes into the project's top folder, for a tool that starts hooks elsewhere."""
    entries = []
    for hook in _unplaced(draft):
        try:
            entry = _entry(draft, hook, target, to_top)
        except Untranslatable as failure:
            draft.leave_out("hook", hook.name, str(failure))
        else:
            draft.took("hook", hook.name, hook.path)
            entries += [entry] if entry not in entries else []
    return entries


def add_hooks(draft: Draft, target: HookFormat, file: str, to_top: str = "") -> bool:
    """As items of the lists in a file that the user also edits. Returns whether there were any."""
    entries = hook_entries(draft, target, to_top)
    draft.settings += [Setting(file, ("hooks", event), value, is_item=True) for event, value in entries]
    return bool(entries)


def by_event(entries: Sequence[Entry]) -> JsonObject:
    return {event: [entry.value for entry in entries if entry.event == event] for event, _ in entries}


def _unplaced(draft: Draft) -> Iterator[HookSource]:
    chosen = draft.parts.hooks_for(draft.tool)
    names = {hook.name for hook in chosen}
    for hook in draft.parts.hooks:
        if hook.name not in names:
            draft.leave_out("hook", hook.name, f"the package's hooks for {chosen[0].tool} stand for it")
    for hook in chosen:
        if ("hook", hook.name) in draft.outcomes:
            continue
        if draft.has_v1_lock:
            draft.leave_out_until_update("hook", hook.name)
        else:
            yield hook


def _entry(draft: Draft, hook: HookSource, target: HookFormat, to_top: str) -> Entry:
    source = draft.parts.layouts[hook.tool].hooks or target
    if hook.tool == draft.tool and all(key in target.fail_closed for key in hook.fail_closed_members):
        return _own_entry(draft, hook, target, to_top)
    trigger = trigger_of(hook, source, target)
    event = target.events[trigger.event]
    is_guard = trigger.event in GUARDED_EVENTS
    plan = _plan(draft, hook, source)
    plan.update(event=trigger.event, subjects=trigger.subjects, is_guard=is_guard)
    plan["fails_closed"] = is_guard and bool(hook.fail_closed_members)
    takes_plain_context = source.takes_plain_context and trigger.event in ("SessionStart", "UserPromptSubmit")
    plan["source"] = _names(source) | {"event": hook.event, "takes_plain_context": takes_plain_context}
    plan["source"]["silence"] = source.silence
    plan["target"] = _names(target) | event._asdict()
    plan["target"] |= {"silence": target.silence, "shows_messages": target.shows_messages}
    handler = {
        "type": "command",
        "command": _command(draft, plan, to_top, is_guard=is_guard),
        "timeout": (plan["seconds"] + _SPARE_SECONDS) * target.units_per_second,
        **(target.fail_closed if is_guard else {}),
    }
    if trigger.event in TOOL_EVENTS and trigger.subjects is None:
        draft.notes.append("a hook for every tool sees those that only this tool has under their own names")
    return Entry(event.name, _grouped(handler, {"matcher": trigger.matcher} if trigger.matcher else {}, target))


def _own_entry(draft: Draft, hook: HookSource, target: HookFormat, to_top: str) -> Entry:
    """It keeps every member. Only its command changes, so that it finds the package's files."""
    if "its own matcher" in hook.definition or hook.definition.get("cwd", ".") != "." or "exec" in hook.definition:
        raise Untranslatable("it starts in a way that cannot be kept outside its own project")
    handler, group = {}, {}
    for key, value in hook.definition.items():
        if key == "matcher" or key.startswith(_GROUPS_OWN):
            group[key.removeprefix(_GROUPS_OWN)] = value
        else:
            handler[key] = value
    if handler.get("type", "command") == "command":
        is_guard = target.neutral_event(hook.event) in GUARDED_EVENTS or hook.event.startswith(("before", "preTool"))
        for key in ("args", "bash", "powershell", "commandWindows"):
            handler.pop(key, None)
        handler["command"] = _command(draft, _plan(draft, hook, target), to_top, is_guard=is_guard)
    return Entry(hook.event, _grouped(handler, group, target))


def _grouped(handler: JsonObject, group: JsonObject, target: HookFormat) -> JsonObject:
    return {**group, "hooks": [handler]} if target.has_groups else {**handler, **group}


def _names(hooks: HookFormat) -> JsonObject:
    return {"members": hooks.members, "calls": {own: call._asdict() for own, call in hooks.calls.items()}}


def _plan(draft: Draft, hook: HookSource, source: HookFormat) -> JsonObject:
    command = hook.definition.get("bash", hook.definition.get("command"))
    if not isinstance(command, str) or hook.definition.get("shell", "bash") != "bash":
        raise Untranslatable("it has no command for a POSIX shell")
    arguments = texts_in(hook.definition["args"]) if "args" in hook.definition else None
    spelt = " ".join([command, *(arguments or ())])
    if "${user_config." in spelt:
        raise Untranslatable("it uses an option that only a whole plugin is asked for")
    command = command.replace("${/}", "/").replace("${pathSeparator}", "/")
    if not draft.parts.is_plugin or source.starts_in_plugin:
        command = _anchored(command, draft, is_shell=arguments is None)
        arguments = arguments and [_anchored(word, draft, is_shell=False) for word in arguments]
    timeout = hook.definition.get("timeoutSec", hook.definition.get("timeout"))
    is_timed = isinstance(timeout, int | float) and 0 < timeout < math.inf
    return {
        "package": draft.parts.offer.name,
        "command": command,
        "arguments": arguments,
        "seconds": math.ceil((timeout or 0) / source.units_per_second) if is_timed else source.default_seconds,
        "root": posixpath.relpath(draft.parts.in_store(draft.parts.root), draft.generated_folder),
        "project": None if draft.is_user else posixpath.relpath(".", draft.generated_folder),
        "root_variables": sorted({_ROOT, *source.root_variables, *re.findall(r"\w*PLUGIN_ROOT", spelt)}),
        "project_variables": sorted({"CLAUDE_PROJECT_DIR", *re.findall(r"\w+_PROJECT_DIR|workspacePath", spelt)}),
        "uses_data": "PLUGIN_DATA" in spelt,
    }


def _anchored(command: str, draft: Draft, *, is_shell: bool) -> str:
    """Keep a project's paths on the package's files. In the user's project they would start something else."""

    def is_own(path: str) -> bool:
        return bool(_SCRIPT.fullmatch(path)) and draft.parts.offer.files.tree.is_file(draft.parts.root + path)

    def root_at(found: re.Match[str]) -> str:
        is_bare = is_shell and found.string.count('"', 0, found.start()) % 2 == 0
        return f'"${{{_ROOT}}}"' if is_bare else f"${{{_ROOT}}}"

    command = _RELATIVE.sub(lambda found: f"{root_at(found)}/" if is_own(found[1]) else "", command)
    return _IN_PROJECT.sub(lambda found: root_at(found) if is_own(f"./{found[1]}") else found[0], command)


def _command(draft: Draft, plan: JsonObject, to_top: str, *, is_guard: bool) -> str:
    """The plan's name holds its digest, so a tool that asks about each new hook also asks when the plan changes."""
    content = pretty(plan)
    plan_file = f"{draft.generated_folder}/hook-{digest_of(content)[-12:]}.json"
    adapter, plan_path = (shlex.quote(draft.from_root(path)) for path in (_ADAPTER, plan_file))
    if "$" in adapter:
        raise Untranslatable("a tool would take a part of your home folder's path for a variable")
    source = files("agentpack.frameworks.conversion").joinpath("hook_adapter.py").read_bytes()
    draft.generated += [Generated(_ADAPTER, source), Generated(plan_file, content)]
    complaint = f"A hook of {shlex.quote(draft.parts.offer.name)} needs python3, and a run of: agentpack install"
    steps = [
        *([to_top] if to_top and not draft.is_user else []),
        f"[ -f {plan_path} ] && command -v python3 >/dev/null && exec python3 -I {adapter} {plan_path}",
        f"echo {complaint} >&2",
        f"exit {2 if is_guard else 1}",
    ]
    # The user's own shell may be of another kind.
    return shlex.join(["sh", "-c", "; ".join(steps)])
