"""Finds which of a package's parts it offers to its users, and under which names, narrowed to what was asked for."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import dig
from agentpack.core.paths import parents
from agentpack.core.text import shortened, visible
from agentpack.frameworks.conversion.hooks import HookSource
from agentpack.frameworks.conversion.source import Format, Source
from agentpack.frameworks.globs import find
from agentpack.frameworks.grants import Grant, Granted
from agentpack.frameworks.layout import AGENT_MANIFEST, GEMINI_MANIFEST, Layout
from agentpack.frameworks.parts import GENERIC, SKILL_FILE, Command, Rule, Skill, Subagent, quoted
from agentpack.frameworks.placement import Offer, PartKind
from agentpack.frameworks.placers.selection import PLUGIN_HOOKS, SHARED_SKILLS, Other, Selection, lies_in
from agentpack.frameworks.servers import Server
from agentpack.frameworks.skills import typed_text

# Where a file lists the servers that always apply, unlike those of a profile.
_SERVER_LISTS = ((), ("mcpServers",), ("mcp_servers",), ("servers",), ("mcp",), ("mcpServers", "mcpServers"))
_NOUNS = {"lsp-server": "language server", "monitor": "monitor", "connector": "connector", "plugin-code": "program"}
_STRAY_KINDS: Mapping[str, PartKind] = {"hook": "hook", "mcp-server": "server", "subagent": "subagent"}
_STRAY = "it lies outside the places where a package keeps these for its users"
_ONLY_ITS_OWN = "only its own tool takes it, in a whole plugin or in its own project"
_SAMPLES = re.compile(r"(?i)(?:^|/)(?:tests?|fixtures?|evals?|examples?|templates?|node_modules)/")
# One path part that means the same on every system. Windows keeps the names of its devices for itself.
_SAFE_NAME = re.compile(
    r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9_][a-z0-9._+-]{0,127}(?<!\.)", re.ASCII | re.IGNORECASE
)


def select_parts(offer: Offer, granted: Granted, layouts: Mapping[str, Layout]) -> Selection:
    root = f"{offer.manifest.root}/" if offer.manifest.root not in ("", ".") else ""
    known = {name: tool for tool, layout in layouts.items() for name in layout.manifests}
    manifests = {name: tool for name, tool in known.items() if _is_manifest(offer, granted, root, name)}
    parts = Selection(offer, layouts, root, manifests, granted.prompts)
    skills = [replace(skill, name=_folder_name(offer, skill.path)) for skill in granted.parts_of(Skill)]
    offered = _by_declared_names(offer, _offered_skills(parts, skills))
    if offer.skills is not None:
        offered = _chosen_skills(offer, offer.skills, [*offered, *_by_declared_names(offer, skills)])
    else:
        _add_prompts(parts, granted)
        parts.servers = _servers(parts, granted)
    parts.skills = offered
    if offer.activate is not None:
        _keep_activated(parts, offer.activate)
    if not parts.is_narrowed:
        _add_rules(parts)
        parts.hooks = _hooks(parts, granted)
        _add_the_rest(parts, granted, skills)
    parts.skills = _well_named_skills(parts)
    parts.subagents = _well_named(parts, "subagent", parts.subagents)
    parts.commands = _well_named(parts, "command", parts.commands)
    parts.rules = _well_named(parts, "rule", parts.rules)
    return parts


def _is_manifest(offer: Offer, granted: Granted, root: str, name: str) -> bool:
    """Only a folder that the gate has read as a plugin may be loaded as one."""
    if root not in granted.roots or root + name not in granted.read_paths:
        return False
    data = offer.files.data(root + name)
    if name == AGENT_MANIFEST:
        # Many other programs have a file of this name.
        return str(data.get("$schema")).startswith("https://agent-plugins.org/schemas/")
    return bool(data)


# Skills


def _offered_skills(parts: Selection, skills: Sequence[Skill]) -> list[Skill]:
    """Those in the places where a package keeps skills for its users, the likeliest place first."""
    offer, root, has_manifest = parts.offer, parts.root, bool(parts.manifests)
    declared = [component.path for component in offer.manifest.components if component.type == "agent-skill"]
    folders = [*parts.pointed("skills"), f"{root}skills", *declared]
    if not has_manifest:
        folders.append(root + SHARED_SKILLS)
        folders += [root + folder for layout in parts.layouts.values() for folder in layout.skill_folders]
    found = [skill for folder in folders for skill in skills if lies_in(skill.path, folder)]
    at_root = [skill for skill in skills if skill.path == root.removesuffix("/")]
    if at_root and not (has_manifest and found):
        return at_root
    if not found and not has_manifest:
        found = [skill for skill in skills if not _SAMPLES.search(f"{skill.path.rpartition('/')[0]}/")]
    elif not found and not offer.has_v1_lock:
        at_top = re.compile(rf"{re.escape(root)}[^./][^/]*")
        found = [skill for skill in skills if at_top.fullmatch(skill.path) and not _SAMPLES.search(f"{skill.path}/")]
    return _outermost(list(dict.fromkeys(found)))


def _outermost(skills: Sequence[Skill]) -> list[Skill]:
    """A skill inside another comes with that one's link, and tools that search in depth would list it twice."""
    paths = {skill.path for skill in skills}
    return [skill for skill in skills if not skill.path or paths.isdisjoint(("", *parents(skill.path)))]


def _folder_name(offer: Offer, folder: str) -> str:
    if folder and folder != offer.manifest.root:
        return folder.rpartition("/")[2]
    return _declared_name(offer, folder) or offer.name.rpartition("+")[2]


def _declared_name(offer: Offer, folder: str) -> str:
    document = offer.files.document(f"{folder}/{SKILL_FILE}".removeprefix("/"))
    return unicodedata.normalize("NFC", typed_text(document, "name") or "")


def _by_declared_names(offer: Offer, skills: Sequence[Skill]) -> list[Skill]:
    """Tools list a skill under the name that it declares. One that is unsafe, or another skill's, is not used."""
    declared = {skill.path: _declared_name(offer, skill.path) for skill in skills if not offer.has_v1_lock}
    # One skill may lie in several tools' folders, so each name counts once for each folder's name.
    spellings = {(skill.name, name) for skill in skills for name in (skill.name, declared.get(skill.path))}
    uses = Counter(name for _, name in spellings)
    return [
        replace(skill, name=name) if _is_safe(name := declared.get(skill.path, "")) and uses[name] == 1 else skill
        for skill in skills
    ]


def _chosen_skills(offer: Offer, names: Sequence[str], skills: Sequence[Skill]) -> list[Skill]:
    by_name = {skill.name: skill for skill in reversed(skills)}
    by_folder = {_folder_name(offer, skill.path): skill for skill in reversed(skills)}
    chosen = []
    for name in names:
        skill = by_name.get(unicodedata.normalize("NFC", name)) or by_folder.get(name)
        skill = skill or next((item for item in skills if _declared_name(offer, item.path) == name), None)
        if skill is None:
            known = shortened(visible(", ".join(sorted(by_name))), 600)
            hint = f"choose from {known}" if known else "it has no skills, so name none"
            raise CheckFailed.of("skill-unknown", f"{offer.name} has no skill named {quoted(name)}", hint=hint)
        chosen.append(skill)
    return list(dict.fromkeys(chosen))


# Subagents, commands and rules


def _add_prompts(parts: Selection, granted: Granted) -> None:
    reviewed = {part.path for part in granted.parts_of(Subagent)}
    formats = {tool: layout.subagents for tool, layout in parts.layouts.items() if layout.subagents}
    for source in _sources(parts, "agents", formats):
        if source.path not in reviewed:
            parts.leave_out("subagent", source.name, "a review does not read it as a subagent")
        elif "description" in source.header or not (source.is_in_plugin or source.tool == next(iter(formats))):
            parts.subagents.append(source)
    # One that was read as another kind of prompt has shown its grants all the same.
    reviewed = {part.path for part in granted.parts_of(Command)} | granted.prompts
    commands = {tool: layout.commands for tool, layout in parts.layouts.items() if layout.commands}
    for source in _sources(parts, "commands", commands):
        if source.path in reviewed:
            parts.commands.append(source)
        else:
            parts.leave_out("command", source.name, "a review does not read it as a command")


def _add_rules(parts: Selection) -> None:
    files, root = parts.offer.files, parts.root
    formats = {tool: layout.rules for tool, layout in parts.layouts.items() if layout.rules}
    # No tool that loads a whole plugin is known to read its rules.
    parts.rules = [replace(source, is_in_plugin=False) for source in _sources(parts, "rules", formats)]
    for tool in parts.manifests.values():
        if context := parts.layouts[tool].context_files:
            declared = parts.pointed(context.member) or {root + context.default: tool}
            # Beside other tools' manifests, it says to one tool what they get in other ways.
            is_private = len(parts.manifests) > 1
            for path in filter(files.tree.is_file, declared):
                parts.rules.append(Source(path.removeprefix(root), path, tool, files, True, is_private))
    taken = {source.path for source in parts.rules}
    for tool, layout in sorted(parts.layouts.items(), key=lambda item: item[0] != GENERIC):
        for path in (path for glob in layout.instructions for path in find(files.tree, root, glob)):
            if path in taken or parts.is_bare_skill:
                continue
            if parts.is_plugin:
                parts.leave_out("rule", path.removeprefix(root), "in a plugin, it is for those who work on the plugin")
            else:
                parts.instructions.append(Source(path.removeprefix(root), path, tool, files))


def _sources(parts: Selection, member: str, formats: Mapping[str, Format[Any]]) -> list[Source]:
    """The files that the manifests point to, those in the folder that plugins use, and those in each tool's own."""
    found: dict[str, Source] = {}
    first = next(iter(formats))
    plugins_own = [*parts.manifests.values(), *formats]
    # Under a version 1 lock, all but an extension's are in the first format.
    is_all_first = parts.offer.has_v1_lock and list(parts.manifests) != [GEMINI_MANIFEST]
    if is_all_first:
        plugins_own.insert(0, first)
    for place, tool in parts.pointed(member).items():
        # Several manifests may share the usual folder, of which only some have to point to it.
        is_shared = is_all_first or lies_in(place, parts.root + member)
        _add_files(parts, found, place, plugins_own if is_shared else [tool, *plugins_own], formats, is_in_plugin=True)
    if not parts.manifests:
        for folder in formats[first].folders:
            _add_files(parts, found, parts.root + folder, [first], formats, is_in_plugin=False)
    if not parts.is_bare_skill:
        _add_files(parts, found, parts.root + member, plugins_own, formats, is_in_plugin=True)
    for tool, own in formats.items():
        # A plugin's `.claude/agents` and `.claude/commands` serve those who work on it, as it has others for users.
        for folder in own.folders if tool != first or member == "rules" else ():
            _add_files(parts, found, parts.root + folder, [tool], formats, is_in_plugin=not folder.startswith("."))
    return list(found.values())


def _add_files(
    parts: Selection,
    found: dict[str, Source],
    place: str,
    tools: Sequence[str],
    formats: Mapping[str, Format[Any]],
    *,
    is_in_plugin: bool,
) -> None:
    """Each is in the format of the first of `tools` that has its suffix."""
    files = parts.offer.files
    names = {path: path[len(place) + 1 :] for path in files.tree.under(place)} if place else {}
    if files.tree.is_file(place):
        names[place] = posixpath.basename(place)
    suffixes = [(suffix, tool) for tool in tools if tool in formats for suffix in formats[tool].suffixes]
    for path, name in names.items():
        fitting = [(suffix, tool) for suffix, tool in suffixes if name.endswith(suffix)]
        if fitting and posixpath.basename(name).lower() not in ("readme.md", "skill.md"):
            suffix, tool = fitting[0]
            is_private = bool(parts.manifests) and not is_in_plugin
            found.setdefault(path, Source(name.removesuffix(suffix), path, tool, files, is_in_plugin, is_private))


# Hooks and servers


def _hooks(parts: Selection, granted: Granted) -> list[HookSource]:
    root, tree = parts.root, parts.offer.files.tree
    formats = {tool: layout.hooks for tool, layout in parts.layouts.items() if layout.hooks and layout.hooks.files}
    # Each file, with the tools whose format it may be in.
    usual = [*parts.manifests.values(), *formats]
    candidates = {path: [tool, *usual] for path, tool in parts.pointed("hooks").items()}
    candidates |= {root + manifest: [tool, *usual] for manifest, tool in parts.manifests.items()}
    if parts.is_plugin:
        candidates[root + PLUGIN_HOOKS] = usual
        candidates.setdefault(f"{root}hooks.json", usual)
    for tool, hooks in formats.items():
        # In a plugin, a tool's own folder serves those who work on it.
        for glob in (glob for glob in hooks.files if not (parts.is_plugin and glob.startswith("."))):
            candidates |= {path: [tool] for path in find(tree, root, glob) if path not in candidates}

    found: list[HookSource] = []
    counts: Counter[tuple[str, str]] = Counter()
    for path, tools in candidates.items():
        grants = [grant for grant in granted.grants if grant.source == path and _is_for_an_event(grant)]
        known = [tool for tool in tools if tool in formats]
        tool = max(known, key=lambda tool: sum(bool(formats[tool].neutral_event(grant.name)) for grant in grants))
        events = [formats[tool].neutral_event(grant.name) or grant.name for grant in grants]
        for grant, event in zip(grants, events, strict=True):
            name = _telling_name(event, grant) if events.count(event) > 1 or counts[tool, event] else event
            counts[tool, name] += 1
            name += f" {counts[tool, name]}" if counts[tool, name] > 1 else ""
            reads_transcript = any("transcript_path" in parts.offer.files.text(script) for script in grant.runs)
            found.append(HookSource(name, grant.name, grant.definition, path, tool, reads_transcript))
    return sorted(found, key=lambda hook: list(formats).index(hook.tool))


def _telling_name(event: str, grant: Grant) -> str:
    """For one of an event's several hooks. Its command is not shown, as that may hold a secret."""
    matcher = grant.definition.get("matcher")
    name = f"{event} on {matcher}" if matcher else event
    if grant.runs:
        name += f" ({posixpath.basename(min(grant.runs))})"
    return shortened(visible(name), 70)


def _is_for_an_event(grant: Grant) -> bool:
    """Unlike a status line or a helper, which also run by themselves."""
    steps = [step for step in grant.pointer if step != "hooks"]
    return grant.type == "hook" and len(steps) > 1 and steps[0] == grant.name and isinstance(steps[1], int)


def _servers(parts: Selection, granted: Granted) -> list[Server]:
    names = [*parts.manifests, ".mcp.json", "mcp.json"]
    if not parts.manifests:
        names += [name for layout in parts.layouts.values() for name in layout.server_files]
    paths = dict.fromkeys([*parts.pointed("mcpServers"), *(parts.root + name for name in names)])
    servers = granted.parts_of(Server)
    return [server for path in paths for server in servers if server.path == path and _is_listed(parts, server)]


def _is_listed(parts: Selection, server: Server) -> bool:
    data = parts.offer.files.data(server.path)
    entries = [dig(data, *keys, server.name) for keys in _SERVER_LISTS]
    return any(isinstance(entry, dict) and server.definition.items() <= entry.items() for entry in entries)


# What stays out


def _keep_activated(parts: Selection, names: Sequence[str]) -> None:
    known = {server.name for server in parts.servers}

    def is_named(*spellings: str) -> bool:
        known.update(spellings)
        return any(spelling in names for spelling in spellings)

    offer = parts.offer
    parts.skills = [item for item in parts.skills if is_named(item.name, item.path, _folder_name(offer, item.path))]
    parts.subagents = [item for item in parts.subagents if is_named(item.name, item.path)]
    parts.commands = [item for item in parts.commands if is_named(item.name, item.path)]
    parts.servers = [server for server in parts.servers if server.name in names]
    for name in names:
        if name not in known:
            parts.leave_out("other", quoted(name), "the plugin has no skill, subagent, command or server of this name")


def _add_the_rest(parts: Selection, granted: Granted, skills: Sequence[Skill]) -> None:
    """Name all else that a tool could load, so that nothing is dropped unsaid."""
    offered = {skill.path for skill in parts.skills}
    names = {_folder_name(parts.offer, path) for path in offered}
    for name in dict.fromkeys(skill.name for skill in skills if skill.name not in names):
        reason = "it lies outside the package's folder of skills, or inside another skill; --skill can name it"
        parts.leave_out("skill", name, reason)
    prompts = {source.path for sources in parts.prompts.values() for source in sources}
    said = {*parts.names(), *((outcome.kind, outcome.name) for outcome in parts.left_out)}
    for kind, noun, name, path in _loadable(parts, granted):
        inner = path.removeprefix(parts.root)
        if path in prompts or _SAMPLES.search(inner) or not offered.isdisjoint(parents(path)):
            continue
        if kind == "other":
            is_in_plugin = not inner.startswith(".") or "/" not in inner or inner in parts.manifests
            name = f"{noun} {quoted(name)}"
            if (kind, name) not in said:
                reason = _unmerged(granted, path) if noun == "settings" else _ONLY_ITS_OWN
                parts.others.append(Other(noun, name, path, is_in_plugin, reason))
        elif (kind, name) not in said:
            parts.leave_out(kind, name, _STRAY)
        said.add((kind, name))


def _unmerged(granted: Granted, path: str) -> str:
    members = dict.fromkeys(
        quoted(grant.name) for grant in granted.grants if grant.source == path and _is_setting(grant)
    )
    return f"a package's settings are never merged into yours, so these do not apply: {', '.join(members)}"


def _is_setting(grant: Grant) -> bool:
    return grant.type in ("permission", "hook") and grant.name != "hooks" and not _is_for_an_event(grant)


def _loadable(parts: Selection, granted: Granted) -> Iterator[tuple[PartKind, str, str, str]]:
    """Each one's kind, noun, name and file."""
    hook_files = {hook.path for hook in parts.hooks}
    instructions = {part.path for part in granted.parts_of(Rule)}
    for grant in granted.grants:
        inner = grant.source.removeprefix(parts.root)
        if grant.type == "hook" and _is_for_an_event(grant):
            if grant.source not in hook_files and not grant.is_local:
                yield "hook", "", f"{grant.name} in {inner}", grant.source
        elif grant.type == "subagent" or (grant.type == "mcp-server" and not grant.is_local):
            yield _STRAY_KINDS[grant.type], "", grant.name, grant.source
        elif grant.is_local or grant.source in instructions:
            continue  # It comes with its file.
        elif grant.type in _NOUNS:
            yield "other", _NOUNS[grant.type], grant.name, grant.source
        elif _is_setting(grant):
            yield "other", "settings", inner, grant.source
    for command in granted.parts_of(Command):
        if command.name.lower() not in ("readme", "skill"):
            yield "command", "", command.name, command.path
    for rule in granted.parts_of(Rule):
        if "output-styles/" in rule.path:
            yield "other", "output style", rule.name, rule.path


def _is_safe(name: str) -> bool:
    """Letters, marks and digits of any script count as letters."""
    plain = "".join("a" if not char.isascii() and unicodedata.category(char)[0] in "LMN" else char for char in name)
    return bool(_SAFE_NAME.fullmatch(plain)) and visible(name) == name and len(name.encode()) <= 200


def _well_named_skills(parts: Selection) -> list[Skill]:
    kept: dict[str, Skill] = {}
    for skill in parts.skills:
        if not _is_safe(skill.name) or (parts.offer.has_v1_lock and not skill.name.isascii()):
            parts.leave_out("skill", skill.name, "its name is not safe as a file name")
        else:
            _say_namesake(parts, "skill", skill.path, kept.setdefault(skill.name.lower(), skill).path)
    return list(kept.values())


def _well_named(parts: Selection, kind: PartKind, sources: Sequence[Source]) -> list[Source]:
    """In each format, the first of each name, if that name is safe as a path."""
    kept: dict[tuple[str, str], Source] = {}
    for source in sources:
        if all(map(_is_safe, source.name.split("/"))):
            first = kept.setdefault((source.tool, source.name.lower()), source)
            _say_namesake(parts, kind, source.path, first.path)
        else:
            parts.leave_out(kind, source.name, "its name is not safe as a file name")
    return list(kept.values())


def _say_namesake(parts: Selection, kind: PartKind, path: str, first: str) -> None:
    tree = parts.offer.files.tree
    if tree.resolve(first) != tree.resolve(path):
        parts.leave_out(kind, path, f"{quoted(first)} has the same name")
