"""Accounts for every changed path. One that is neither code, nor read by a framework, nor proven inert is unknown."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from agentpack.authority.changes import LOADED_AREA, Change, Kind, Runs, verb_for
from agentpack.authority.code import Code
from agentpack.authority.inert import inert_form, is_loaded_place, is_plain_drawing
from agentpack.authority.side import Side
from agentpack.authority.unknown_changes import compare_unknowns
from agentpack.core import limits
from agentpack.frameworks.effects import Effect
from agentpack.frameworks.grants import Unknown
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.prompts import PROMPT, read_markdown
from agentpack.frameworks.reading import Reading

_BY_URGENCY: tuple[Runs, ...] = ("automatically", "on-request", "unreferenced")


def compare_files(old: Side, new: Side, changed: Sequence[str], explained: Collection[str]) -> Iterator[Change]:
    """`explained` are the paths that already have a row for a grant or an unknown member."""
    if changed:
        judge = _Judge(old, new)
        for path in changed:
            yield from judge.rows(path) or ([] if path in explained else [judge.row(path, "neutral")])
    links = (old.contents.lock.links, new.contents.lock.links)
    for path in sorted(links[0].keys() | links[1].keys()):
        before, after = (side.get(path) for side in links)
        # Each path that it leads to has a row of its own.
        if before != after and old.files.get(path) == new.files.get(path):
            detail = f"link {verb_for(before is not None, after is not None)}"
            yield Change("neutral", "files", path, detail, "content", path, old=before, new=after)


class _Judge:
    def __init__(self, old: Side, new: Side) -> None:
        self._old = old
        self._new = new
        self._code = {old: Code(old), new: Code(new)}

    def rows(self, path: str) -> list[Change]:
        """None for content, or for a file whose members a framework has accounted for."""
        sides = [side for side in (self._old, self._new) if path in side.files]
        ways = {self._code[side].runs(path) for side in sides}
        for runs in _BY_URGENCY:
            if runs in ways:
                return [self._code_row(path, runs)]
        unread = [side for side in sides if path not in side.granted.read_paths]
        if not all(_has_inert_form(side, path) for side in unread):
            area = LOADED_AREA if any(self._is_loaded(side, path) for side in sides) else "files"
            return [
                self.row(path, "widened", area=area, kind="unknown", note="; agentpack does not know this kind of file")
            ]
        before, after = (self._in_prose(side, path) if side in unread else [] for side in (self._old, self._new))
        return list(compare_unknowns(before, after, [path], self._new.files))

    def row(self, path: str, effect: Effect, *, area: str = "files", kind: Kind = "content", note: str = "") -> Change:
        before, after = self._old.files.get(path), self._new.files.get(path)
        detail = verb_for(before is not None, after is not None)
        if before is not None and after is not None and before.entry.executable != after.entry.executable:
            detail += ", and now executable" if after.entry.executable else ", and no longer executable"
        if after is not None and after.real_path != path:
            detail += f", as a link to {after.real_path}"
        old, new = (None if file is None else file.entry.digest for file in (before, after))
        return Change(effect, area, path, detail + note, kind, path, old=old, new=new)

    def _code_row(self, path: str, runs: Runs) -> Change:
        if path in self._new.files:
            row = self.row(path, "widened", area="code", kind="code")
        elif runs == "automatically":
            row = self.row(path, "widened", area="code", kind="code", note=", and it may have been a guard")
        else:
            row = self.row(path, "narrowed", area="code", kind="code")
        return replace(row, runs=runs)

    def _is_loaded(self, side: Side, path: str) -> bool:
        return is_loaded_place(side, path) or self._code[side].automatic.may_steer(path)

    def _in_prose(self, side: Side, path: str) -> list[Unknown]:
        """What would be a grant or an unknown key if some tool took this text for a prompt."""
        if inert_form(side, path) != "prose":
            return []
        is_loaded = is_loaded_place(side, path)
        reading = Reading(NativeFiles(side.tree), side.mentions, path, "")
        header = read_markdown(reading, PROMPT, glued_shell=is_loaded)
        if header is None and side is self._old and side.files[path].entry.size <= limits.DOCUMENT_BYTES.value:
            return []  # The operator has edited or deleted it. Only what takes its place can matter.
        reason = "it is a grant if a tool loads this file"
        found = [Unknown(path, (grant.name,), grant.definition, reason) for grant in reading.grants]
        return [unknown._replace(is_loaded=is_loaded) for unknown in (*found, *reading.unknowns)]


def _has_inert_form(side: Side, path: str) -> bool:
    form = inert_form(side, path)
    return form is not None and (form != "drawing" or is_plain_drawing(side, path))
