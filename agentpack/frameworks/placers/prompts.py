"""Places subagents, commands and rules. A file in the tool's own format is linked, and any other is converted."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Generic

from agentpack.frameworks.conversion.commands import Prompt
from agentpack.frameworks.conversion.rules import Guidance, has_imports, read_rule
from agentpack.frameworks.conversion.source import Format, Neutral, Source
from agentpack.frameworks.conversion.subagents import NEUTRAL_NAMES, Agent, ToolNames
from agentpack.frameworks.parts import quoted
from agentpack.frameworks.placement import Link, PartKind, Setting
from agentpack.frameworks.placers.draft import NOUNS, Draft
from agentpack.frameworks.variables import Untranslatable


@dataclass(frozen=True)
class Destination(Generic[Neutral]):
    """Where a tool loads one kind of part from, and how it spells one."""

    folder: str
    # Empty for a part that becomes a skill's folder.
    suffix: str
    # From a name and the neutral form to a file's text, or to a folder's files. Raises `Untranslatable`.
    write: Callable[[str, Neutral], str | Mapping[str, str]]
    # For a tool that is not known to follow a link to a file.
    is_copy: bool = False
    has_subfolders: bool = False
    # The tool's own subagents or commands, which a converted one must not replace.
    reserved: tuple[str, ...] = ()
    # Other tools' folders and files that it also reads. What lies there is not placed again...
    shared: tuple[str, ...] = ()
    # ...but for these, where its own folder takes precedence.
    overridden: tuple[str, ...] = ()


def place_subagents(draft: Draft, destination: Destination[Agent], tool_names: ToolNames = NEUTRAL_NAMES) -> None:
    formats = {tool: layout.subagents for tool, layout in draft.parts.layouts.items() if layout.subagents}
    for name, agent in _place_each(draft, "subagent", draft.parts.subagents, destination, formats).items():
        for member in agent.lost_members:
            draft.lose(quoted(member), "subagent", name, "not copied")
        for tool in agent.lost_tools(tool_names):
            draft.lose(f"the tool {quoted(tool)}", "subagent", name, "not given here")


def place_commands(draft: Draft, destination: Destination[Prompt]) -> None:
    formats = {tool: layout.commands for tool, layout in draft.parts.layouts.items() if layout.commands}
    _place_each(draft, "command", draft.parts.commands, destination, formats)


def place_rules(draft: Draft, destination: Destination[Guidance]) -> None:
    """Each package's rules have a subfolder, since their names are common words."""
    folder = f"{destination.folder}/{draft.parts.offer.name}"
    for source in _rules(draft, destination.shared):
        with _settling(draft, "rule", source, destination.folder):
            is_own = source.tool == draft.tool and source.path.endswith(destination.suffix)
            if is_own and source.path in draft.parts.reviewed_prompts and not has_imports(source):
                _link_own(draft, source, f"{folder}/{source.name}{destination.suffix}", destination.is_copy)
            else:
                name = source.name.removesuffix(".md").removeprefix(".").replace("/.", "/")
                content = destination.write(name, read_rule(source))
                draft.add_converted(f"{folder}/{name}{destination.suffix}", content, is_copy=destination.is_copy)


def rules_as_text(draft: Draft, file: str, shared: tuple[str, ...] = ()) -> str:
    """All of the package's rules, for a tool that has no folder for them. They count as placed in `file`."""
    texts = []
    for source in _rules(draft, shared):
        with _settling(draft, "rule", source, file):
            texts.append(read_rule(source).always_loaded())
    return "\n\n".join(texts)


def place_rules_in(draft: Draft, file: str) -> None:
    """As one marked block of a file that the user also writes in."""
    if text := rules_as_text(draft, file):
        draft.settings.append(Setting(file, (draft.parts.offer.name,), text))


def _rules(draft: Draft, shared: tuple[str, ...]) -> Iterator[Source]:
    # A package's files of instructions say the same to different tools.
    instructions = sorted(draft.parts.instructions, key=lambda source: source.tool != draft.tool)
    for source in instructions[1:]:
        draft.leave_out("rule", source.name, f"{quoted(instructions[0].name)} stands for it")
    return _unplaced(draft, "rule", [*instructions[:1], *draft.parts.rules], shared)


def _place_each(
    draft: Draft,
    kind: PartKind,
    sources: Sequence[Source],
    destination: Destination[Neutral],
    formats: Mapping[str, Format[Neutral]],
) -> dict[str, Neutral]:
    """Returns those that were converted, by name."""
    converted = {}
    for source in _unplaced(draft, kind, sources, destination.shared):
        with _settling(draft, kind, source, destination.folder, destination.overridden):
            if source.tool == draft.tool and destination.suffix and source.path.endswith(destination.suffix[-3:]):
                name = source.name if destination.has_subfolders else source.name.replace("/", "-")
                _link_own(draft, source, f"{destination.folder}/{name}{destination.suffix}", destination.is_copy)
            else:
                name = _free_name(draft, kind, source, destination)
                neutral = formats[source.tool].read(source)
                content = destination.write(name, neutral)
                path = f"{destination.folder}/{name}{destination.suffix}"
                draft.add_converted(path, content, is_copy=destination.is_copy)
                converted[source.name] = neutral
    return converted


def _unplaced(draft: Draft, kind: PartKind, sources: Sequence[Source], shared: tuple[str, ...]) -> Iterator[Source]:
    """For each name that still needs a place, the file that suits this tool best."""
    best: dict[str, Source] = {}
    for source in sorted(sources, key=lambda source: (source.tool != draft.tool, source.is_private)):
        best.setdefault(source.name, source)
    for source in best.values():
        if (kind, source.name) in draft.outcomes:
            continue
        if draft.elsewhere(kind, source.name) & set(shared):
            draft.took(kind, source.name, source.path)
        elif source.is_private and source.tool != draft.tool:
            draft.leave_out(kind, source.name, f"the plugin keeps it for {source.tool} alone")
        elif draft.has_v1_lock and not _was_placed_by_v1(draft, kind, source):
            draft.leave_out_until_update(kind, source.name)
        else:
            yield replace(source, root=draft.package_root.replace("\\", "/"))


def _was_placed_by_v1(draft: Draft, kind: PartKind, source: Source) -> bool:
    return kind != "rule" and source.tool == draft.tool == "claude-code" and not source.names_root


@contextmanager
def _settling(draft: Draft, kind: PartKind, source: Source, place: str, seen: tuple[str, ...] = ()) -> Iterator[None]:
    """Records the outcome of the steps inside. `seen` are other tools' folders in which this one finds parts too."""
    try:
        yield
    except Untranslatable as failure:
        draft.leave_out(kind, source.name, str(failure))
        for folder in draft.elsewhere(kind, source.name) & set(seen):
            draft.notes.append(f"this tool also reads {folder}, and does not keep to the limits of what lies there")
    else:
        draft.took(kind, source.name, source.path, place)


def _link_own(draft: Draft, source: Source, path: str, is_copy: bool) -> None:
    if source.names_root:
        draft.add_converted(path, source.text(), is_copy=is_copy)
    else:
        draft.links.append(Link(path, draft.parts.in_store(source.path), is_copy))


def _free_name(draft: Draft, kind: PartKind, source: Source, destination: Destination[Neutral]) -> str:
    """Its own name, or with the package's before it where the tool or another package has that name."""
    name = _plain_name(kind, source, destination)
    taken = set(destination.reserved)
    for peer in draft.peers:
        if peer is not draft:
            others = peer.parts.subagents if kind == "subagent" else peer.parts.commands
            taken.update(_plain_name(kind, other, destination) for other in others)
        if kind == "command" and not destination.suffix:
            taken.update(skill.name for skill in peer.parts.skills)
    if name not in taken:
        return name
    free = f"{_slug(draft.parts.offer.name)}-{name}"
    draft.notes.append(f"the {NOUNS[kind]} {quoted(name)} is called {quoted(free)} here, since that name is taken")
    return free


def _plain_name(kind: PartKind, source: Source, destination: Destination[Neutral]) -> str:
    declared = source.header.get("name") if kind == "subagent" else None
    if isinstance(declared, str) and re.fullmatch(r"[a-z0-9][a-z0-9-]{3,63}", declared):
        return declared  # Prompts call a subagent by this name.
    steps = source.name.split("/") if destination.has_subfolders and kind == "command" else [source.name]
    return "/".join(_slug(step) or NOUNS[kind] for step in steps)


def _slug(name: str) -> str:
    """Every tool takes such a name."""
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))
