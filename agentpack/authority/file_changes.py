"""Accounts for every changed path. Each one widens, unless `exemptions.py` proves otherwise."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from agentpack.authority.changes import LOADED_AREA, Change, Kind, Runs, verb_for
from agentpack.authority.cues import Cue, find_cues, hosts_in, installs_in
from agentpack.authority.exemptions import is_exempt
from agentpack.authority.file_types import file_type, is_loaded_place
from agentpack.authority.grant_changes import Pair, paired_grants
from agentpack.authority.release_files import ReleaseFiles
from agentpack.authority.roles import Roles
from agentpack.authority.unknown_changes import compare_unknowns
from agentpack.core.jsondata import leaves
from agentpack.core.secrets.redaction import redact
from agentpack.frameworks.effects import Effect
from agentpack.frameworks.grants import Unknown
from agentpack.frameworks.prompts import PROMPT, read_markdown
from agentpack.frameworks.readers import Reading

# Where a file has another role in each release, the first of these counts.
_WAYS_TO_RUN: tuple[Runs, ...] = ("automatically", "on-request", "unreferenced")
_KINDS: tuple[Kind, ...] = ("unknown", "instructions", "content")
_UNREAD = Cue("unread", 1, "this file cannot be searched for cues, because it is too large")


def compare_files(
    old: ReleaseFiles, new: ReleaseFiles, changed: Sequence[str], earlier: Sequence[Change]
) -> Iterator[Change]:
    """`earlier` are the rows for grants and members. They come back too, because one may have to carry cues."""
    by_path: dict[str | None, list[Change]] = defaultdict(list)
    for change in earlier:
        by_path[change.path].append(change)
    judge = _Judge(old, new)
    for path in changed:
        by_path[path] = judge.rows(path, by_path[path])
    yield from (change for rows in by_path.values() for change in rows)
    if changed:
        yield from judge.newly_named(set(changed))
    yield from _restated_links(old, new)


def _restated_links(old: ReleaseFiles, new: ReleaseFiles) -> Iterator[Change]:
    """Each path that a link leads to has a row of its own, if it opens another file than before."""
    links = (old.contents.lock.links, new.contents.lock.links)
    for path in sorted(links[0].keys() | links[1].keys()):
        before, after = (side.get(path) for side in links)
        if before != after and old.files.get(path) == new.files.get(path):
            detail = f"link {verb_for(before is not None, after is not None)}"
            yield Change("neutral", "files", path, detail, "content", path, old=before, new=after)


@dataclass
class _Judge:
    _old: ReleaseFiles
    _new: ReleaseFiles

    def rows(self, path: str, earlier: list[Change]) -> list[Change]:
        rows = [*earlier, *self._unloaded_grants(path)]
        own = self._own_row(path)
        is_widened = any(row.effect == "widened" for row in rows)
        if own.kind != "code" and is_exempt(path, self._old, self._new, self._grants[path], self._roles[self._new]):
            note = "; what it grants and says is the same"
            own = replace(own, effect="neutral", detail=own.detail + note)
            rows = rows or [own]
        elif own.kind != "content" or not is_widened:
            rows.insert(0 if own.kind == "code" else len(rows), own)
        if path not in self._new.files or file_type(self._new, path) == "media":
            return rows
        before, after = self._old.text(path) if path in self._old.files else "", self._new.text(path)
        is_unread = not after and self._new.files[path].entry.size > 0 and own.kind == "instructions"
        if cues := (_UNREAD,) if is_unread and not self._is_large_alias(path) else find_cues(path, before, after):
            rows = [row for row in rows if row is not own] + [replace(own, effect="widened", cues=cues)]
        if own.kind == "instructions":
            rows += _pointed_out(path, before, after)
        return rows

    def newly_named(self, changed: set[str]) -> Iterator[Change]:
        """A file that did not change is new to a model once a prompt names it."""
        named = self._roles[self._new].named_by_prompts - changed
        for path in sorted(named - self._roles[self._old].named_by_prompts if named else ()):
            was_loaded = self._roles[self._old].kind(path) == "instructions"
            if not was_loaded and (cues := find_cues(path, "", self._new.text(path))):
                yield Change("widened", "instructions", path, "a prompt now names it", "instructions", path, cues=cues)

    def _is_large_alias(self, path: str) -> bool:
        """It is searched under its own path."""
        return bool(self._new.text(self._new.files[path].real_path))

    def _own_row(self, path: str) -> Change:
        roles = [self._roles[side] for side in (self._old, self._new) if path in side.files]
        ways = {role.runs(path) for role in roles}
        for runs in _WAYS_TO_RUN:
            if runs in ways:
                is_lost_guard = runs == "automatically" and path not in self._new.files
                note = ", and it may have been a guard" if is_lost_guard else ""
                return replace(self._row(path, "widened", "code", "code", note), runs=runs)
        kinds = {role.kind(path) for role in roles}
        kind = next(kind for kind in _KINDS if kind in kinds)
        if kind == "unknown":
            area = LOADED_AREA if any(role.is_loaded(path) for role in roles) else "files"
            return self._row(path, "widened", area, kind, "; agentpack does not know this kind of file")
        if kind == "instructions" and self._escapes_a_rule(path):
            return self._row(path, "widened", "permissions", "grant", ", and a rule limits it by its old name")
        return self._row(path, "widened", "instructions" if kind == "instructions" else "files", kind)

    def _row(self, path: str, effect: Effect, area: str, kind: Kind, note: str = "") -> Change:
        before, after = self._old.files.get(path), self._new.files.get(path)
        detail = verb_for(before is not None, after is not None)
        if before is not None and after is not None and before.entry.executable != after.entry.executable:
            detail += ", and now executable" if after.entry.executable else ", and no longer executable"
        if after is not None and after.real_path != path:
            detail += f", as a link to {after.real_path}"
        old, new = (None if file is None else file.entry.digest for file in (before, after))
        return Change(effect, area, path, detail + note, kind, path, old=old, new=new)

    def _escapes_a_rule(self, path: str) -> bool:
        """Under another name, a command or a skill is no longer the one that a deny rule means."""
        return path in self._renamed_from_rules

    @cached_property
    def _renamed_from_rules(self) -> set[str]:
        rules = (grant.definition for grant in self._old.granted.grants if grant.is_restriction)
        named = {word for rule in rules for _, text in leaves(rule) for word in re.findall(r"[\w-]+", str(text))}
        kept = {item.name for item in self._new.components}
        gone = (item for item in self._old.components if item.type == "agent-skill" and item.name not in kept)
        paths = [item.path for item in gone if item.name.rpartition(":")[2] in named]
        return {*paths, *(f"{path}/SKILL.md" for path in paths)}

    def _unloaded_grants(self, path: str) -> Iterator[Change]:
        """What would be a grant or an unknown key, if a tool that agentpack does not know loads this prose."""
        before, after = _in_prose(self._old, path), _in_prose(self._new, path)
        return compare_unknowns(before, after, [path], self._new.files)

    @cached_property
    def _roles(self) -> dict[ReleaseFiles, Roles]:
        return {side: Roles(side) for side in (self._old, self._new)}

    @cached_property
    def _grants(self) -> dict[str, list[Pair]]:
        by_source: dict[str, list[Pair]] = defaultdict(list)
        for (source, _, _), pairs in paired_grants(self._old, self._new).items():
            by_source[source] += pairs
        return by_source


def _in_prose(side: ReleaseFiles, path: str) -> list[Unknown]:
    if path not in side.files or path in side.granted.read_paths:
        return []
    if file_type(side, path) != "prose" or not is_loaded_place(side, path):
        return []
    reading = Reading(side.documents, side.mentions, path, "")
    read_markdown(reading, PROMPT, glued_shell=True)
    reason = "it is a grant if a tool loads this file"
    return [*(Unknown(path, (grant.name,), grant.definition, reason) for grant in reading.grants), *reading.unknowns]


def _pointed_out(path: str, old: str, new: str) -> Iterator[Change]:
    """These are too common in honest prompts to stop anything."""
    for area, find in (("hosts", hosts_in), ("installs", installs_in)):
        for subject in sorted(find(new) - find(old)):
            yield Change("neutral", area, redact(subject), "newly named", "instructions", path)
