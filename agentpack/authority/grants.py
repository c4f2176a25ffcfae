"""What a framework's own files grant, compared: MCP servers, hooks and permission settings."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentpack.authority.changes import (
    GRANTS,
    LIMITS,
    Change,
    Comparison,
    Rule,
    Step,
    by_member,
    describe,
    from_to,
    ordered,
    same,
)
from agentpack.core.digests import digest_of
from agentpack.core.jsondata import JsonObject, as_list, as_object, dig, leaves, objects_in, texts_in
from agentpack.frameworks.inventory import Inventory
from agentpack.frameworks.mcp import Server

# Top-level members of a config file that grant nothing. Every other member counts.
_HARMLESS = frozenset(
    (
        *("$schema", "name", "displayName", "title", "version", "description", "author", "homepage", "repository"),
        *("license", "keywords", "model", "small_model", "model_id", "theme", "contextFileName"),
        *("instructions", "prompt", "activities", "parameters", "response", "sub_recipes"),
    )
)
# As paths, these only say where components are, and the inventory has followed them.
_POINTERS = ("skills", "commands", "agents", "outputStyles")
# Frontmatter is free-form, so there it is the other way round.
_GRANTING_HEADER = re.compile(r"(?i)tool|permission|hook|mcp|sandbox|approval|mode$|shell|invocation|memory")
# Claude Code and OpenCode run !`command` when they load a prompt; Gemini runs !{command}. An unclosed one counts too.
_INLINE_SHELL = (r"!`([^`]+)`?", r"!\{([^}]+)", r"(?s)```!\s(.+?)(?:```|\Z)")
_TOOL_NAME = r"((?:[^\s,(]++|\([^()]*+\)|\()++)"
_TOOL_LISTS = ("tools", "allowed-tools", "allowedTools", "disallowedTools")
# A hook on any other event may refuse something, so taking it away may allow more.
_ONLOOKING_EVENTS = frozenset(
    ("SessionStart", "SessionEnd", "Notification", "PostToolUse", "AfterTool", "PreCompact", "Stop", "SubagentStop")
)
# Their values are often secrets, so a change only names them.
_PRIVATE_MEMBERS = re.compile(r"(?i)envs?$|environment|headers|key|token|secret|password")
_ALL_TOOLS = "all that the session has"


def _subagent_tools(comparison: Comparison, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Step]:
    if _ALL_TOOLS in (old, new):
        yield Step("widened" if new == _ALL_TOOLS else "narrowed", path, from_to(old, new))
    else:
        yield from (GRANTS if isinstance(new, list) else by_member)(comparison, path, old, new)


_MODE = ordered("plan", "default", "acceptEdits", "bypassPermissions", absent="default")
_UNREMARKABLE = (
    *("runtime.model", "metadata.version", "metadata.description", "plugins.*.version", "plugins.*.description"),
    *("**.settings.goose_model", "**.settings.temperature", "command.*.description"),
    *(f"agent.*.{member}" for member in ("prompt", "description", "model", "temperature", "color")),
)
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("permissions.allow", "permissions.additionalDirectories", "enabledMcpjsonServers"), GRANTS),
    **dict.fromkeys(("allowed-tools", "allowedTools", "tools.allowed", "**.allowedDomains", "plugins", "runs"), GRANTS),
    **dict.fromkeys(("permissions.deny", "permissions.ask", "disabledMcpjsonServers"), LIMITS),
    **dict.fromkeys(("disallowedTools", "excludeTools", "tools.exclude"), LIMITS),
    **dict.fromkeys(("permissions.defaultMode", "permissionMode"), _MODE),
    **dict.fromkeys(("**.permission", "**.permission.*", "**.permission.*.*"), ordered("deny", "ask", "allow")),
    **dict.fromkeys(_UNREMARKABLE, lambda *_: iter(())),
    "tools.*": ordered(False, True),
    "disable-model-invocation": ordered(True, False, absent=False),
    "approval_policy": ordered("untrusted", "on-request", "on-failure", "never"),
    "sandbox_mode": ordered("read-only", "workspace-write", "danger-full-access"),
}
_CONFIGS, _HEADERS = Comparison(_RULES), Comparison(_RULES | {"tools": _subagent_tools})


def compare_servers(old: Inventory, new: Inventory) -> Iterator[Change]:
    before, after = _servers_by_name(old), _servers_by_name(new)
    for name, server in (before | after).items():
        if name not in before or name not in after:
            detail = f"{'added' if name in after else 'removed'} in {server.path}: {describe(server.target)}"
            yield Change("widened" if name in after else "narrowed", "mcp", server.name, detail)
        elif not same(was := before[name].definition, server.definition):
            members = [key for key in was | server.definition if not same(was.get(key), server.definition.get(key))]
            targets = dict.fromkeys((before[name].target, server.target))
            detail = f"{', '.join(members)} changed in {server.path}: {describe(' -> '.join(targets))}"
            yield Change("neutral" if members == ["description"] else "widened", "mcp", server.name, detail)


def compare_hooks(old: Inventory, new: Inventory) -> Iterator[Change]:
    before, after = hooks_in(old), hooks_in(new)
    for key, (event, words) in (before | after).items():
        if key not in before:
            yield Change("widened", "hooks", event, f"added in {words}")
        elif key not in after and event not in _ONLOOKING_EVENTS:
            yield Change("widened", "hooks", event, f"removed, and it may have been a guard, in {words}")
        elif key not in after:
            yield Change("narrowed", "hooks", event, f"removed in {words}")


def hooks_in(inventory: Inventory) -> dict[str, tuple[str, str]]:
    """Each hook's event and description, under a key that changes with any part of it."""
    found = {}
    for path, document in (*inventory.configs.items(), *inventory.headers.items()):
        for event, groups in as_object(dig(document.data, "hooks")).items():
            for group in as_list(groups) or [groups]:
                around = {key: value for key, value in as_object(group).items() if key != "hooks"}
                matcher = f" (for {describe(around['matcher'])})" if around.get("matcher") else ""
                group_key = _fingerprint([path, event, around])
                for hook in objects_in(dig(group, "hooks")) or [group]:
                    action = dig(hook, "command") or dig(hook, "url") or dig(hook, "prompt") or hook
                    found[_fingerprint([group_key, hook])] = (event, f"{path}: {describe(action)}{matcher}")
    return found


def _fingerprint(value: object) -> str:
    return digest_of(json.dumps(value, sort_keys=True, default=str).encode())


def compare_settings(old: Inventory, new: Inventory) -> Iterator[Change]:
    for path in sorted(old.configs.keys() | new.configs.keys()):
        yield from _compare(_CONFIGS, path, settings_in(old, path), settings_in(new, path))
    for path in sorted(new.headers.keys() - new.configs.keys()):
        yield from _compare(_HEADERS, path, settings_in(old, path), settings_in(new, path))


def permissions_in(inventory: Inventory) -> Iterator[tuple[str, str]]:
    """Each file's settings, by name."""
    for path in sorted({*inventory.configs, *inventory.headers}):
        for name, value in settings_in(inventory, path).items():
            is_private = any(_PRIVATE_MEMBERS.search(str(key)) for at, _ in leaves({name: value}) for key in at)
            yield name, f"{path}: {'(values not shown)' if is_private else describe(value)}"


def settings_in(inventory: Inventory, path: str) -> JsonObject:
    """What a file sets besides its servers and hooks, which are compared on their own."""
    if path in inventory.configs:
        chosen = _granting(as_object(inventory.configs[path].data))
        if isinstance(chosen.get("recipe"), dict):
            chosen["recipe"] = _granting(chosen["recipe"]) or None
    elif path in inventory.headers:
        chosen = {
            key: value for key, value in as_object(inventory.headers[path].data).items() if _GRANTING_HEADER.search(key)
        }
        chosen["runs"] = [run for shape in _INLINE_SHELL for run in inventory.files.find_all(path, shape)] or None
    else:
        return {}
    if isinstance(chosen.get("hooks"), dict):
        del chosen["hooks"]
    for key in (key for key in _TOOL_LISTS if isinstance(chosen.get(key), str)):
        chosen[key] = inventory.files.find_all(path, _TOOL_NAME, chosen[key])
    if path in inventory.subagent_headers and chosen.get("tools") is None:
        chosen["tools"] = _ALL_TOOLS
    return as_object(_pruned(chosen, inventory.server_ids))


def _granting(data: JsonObject) -> JsonObject:
    return {
        key: value for key, value in data.items() if key not in _HARMLESS and not (key in _POINTERS and texts_in(value))
    }


def _pruned(value: Any, servers: frozenset[int]) -> Any:
    """Without the servers, and without any container that held nothing else."""
    if id(value) in servers or not (isinstance(value, dict | list) and value):
        return None if id(value) in servers else value
    if isinstance(value, list):
        return [item for item in value if id(item) not in servers] or None
    return {key: kept for key, item in value.items() if (kept := _pruned(item, servers)) is not None} or None


def _compare(comparison: Comparison, path: str, old: JsonObject, new: JsonObject) -> Iterator[Change]:
    before, after = ([at for at, _ in leaves(side) if "permission" in at] for side in (old, new))
    shared = set(before) & set(after)
    if [at for at in before if at in shared] != [at for at in after if at in shared]:
        yield Change("widened", "permissions", "permission", f"reordered, and the last match wins, in {path}")
    for step in comparison.steps((), old, new):
        is_private = any(_PRIVATE_MEMBERS.search(name) for name in step.path) and " -> " in step.detail
        yield Change(
            step.effect, "permissions", " ".join(step.path), f"{'changed' if is_private else step.detail} in {path}"
        )


def _servers_by_name(inventory: Inventory) -> dict[tuple[str, str, int], Server]:
    """A list can hold one name twice, and the second must not hide behind the first."""
    seen: Counter[tuple[str, str]] = Counter()
    found = {}
    for server in inventory.servers:
        seen[server.path, server.name] += 1
        found[server.path, server.name, seen[server.path, server.name]] = server
    return found
