"""A patch for each changed file, worked out only for a report that shows it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot
from agentpack.bundle.lock import Entry
from agentpack.core import limits
from agentpack.core.documents import Document
from agentpack.core.errors import CheckFailed
from agentpack.core.secrets import redact
from agentpack.core.text import visible
from agentpack.frameworks.native import NativeFiles
from agentpack.reports.file_text import Lines, as_parsed, as_written, holds_secrets, is_read_whole, text_of
from agentpack.reports.line_diff import find_edits, hunks

# For all patches together: what is read, what is compared, and what is shown.
_READ_BYTES, _COMPARED_LINES, _SHOWN_CHARACTERS = 32 * limits.MIB, 1_000_000, 4 * limits.MIB
# One patch takes no more than this part of the room that is left, while as many files still wait.
_SHARE, _SMALLEST_ROOM = 8, 2000
_SETTINGS_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml", ".md")
_TOO_LARGE = "no patch: the file is too large, or the report has no room left"
_LOCAL = "no patch: this file is the operator's own"


@dataclass(frozen=True)
class Patch:
    path: str
    is_widened: bool
    # What the lines do not show. A note may quote a release.
    notes: tuple[str, ...] = ()
    # Hunks in the unified format.
    lines: Sequence[str] = ()
    added: int = 0
    removed: int = 0
    # False if some of the change to the content is not in `lines`.
    is_whole: bool = True

    @property
    def text(self) -> str:
        """The notes come before the file names, where `patch` and `git apply` skip them."""
        name = visible(self.path)
        names = [f"--- old/{name}", f"+++ new/{name}"] if self.lines else []
        return "\n".join([*(f"({visible(redact(note))})" for note in self.notes), *names, *self.lines])


def make_patches(old: Snapshot, new: Snapshot, diff: Diff, only: Collection[str | None] | None = None) -> list[Patch]:
    """In the order of the changes, so that widened files come first and are the last to lack room."""
    before, after = _Side(old), _Side(new)
    changed = {
        path for path in {*before.entries, *after.entries} if before.entries.get(path) != after.entries.get(path)
    }
    if only is not None:
        changed &= {side.tree.resolve(path) for side in (before, after) for path in only if path}
    is_widened: dict[str, bool] = {}
    for change in diff.changes:
        if change.path is not None:
            for path in (change.path, after.tree.resolve(change.path), before.tree.resolve(change.path)):
                if path in changed:
                    is_widened.setdefault(path, change.effect == "widened")
    is_widened |= dict.fromkeys(sorted(changed - is_widened.keys()), False)
    patcher = _Patcher(before, after, old.local_paths | new.local_paths, len(is_widened))
    return [patcher.patch(path, is_widened=widened) for path, widened in is_widened.items()]


def with_patches(diff: Diff, patches: Iterable[Patch]) -> Diff:
    return replace(diff, patches={patch.path: patch.text for patch in patches if _LOCAL not in patch.notes})


class _Side:
    def __init__(self, snapshot: Snapshot) -> None:
        if snapshot.contents is None:
            raise ValueError("a patch needs the files, not the record alone")
        self.tree = snapshot.contents.tree
        self.entries = snapshot.contents.lock.files
        self._files = NativeFiles(self.tree)

    def file(self, path: str) -> Entry | None:
        """The regular file that `path` opens."""
        return self.entries.get(self.tree.resolve(path) or "")

    def text(self, path: str) -> str | None:
        return text_of(self.tree.read(path)) if self.file(path) else ""

    def document(self, path: str) -> Document | None:
        return self._files.document(path) if self.file(path) and path.endswith(_SETTINGS_SUFFIXES) else None


class _Patcher:
    def __init__(self, old: _Side, new: _Side, local_paths: frozenset[str], files: int) -> None:
        self._old, self._new, self._local_paths = old, new, local_paths
        self._files_left = files
        self._bytes_left, self._lines_left, self._characters_left = _READ_BYTES, _COMPARED_LINES, _SHOWN_CHARACTERS

    def patch(self, path: str, *, is_widened: bool) -> Patch:
        room = self._characters_left // min(self._files_left, _SHARE)
        self._files_left -= 1
        if not self._local_paths.isdisjoint((path, self._old.tree.resolve(path), self._new.tree.resolve(path))):
            return Patch(path, is_widened, (_LOCAL,))
        notes = tuple(_entry_notes(self._old.entries.get(path), self._new.entries.get(path)))
        patch = Patch(path, is_widened, notes)
        before, after = (side.file(path) or Entry() for side in (self._old, self._new))
        if before.digest == after.digest:
            return _noted(patch, "no text changed")
        if before.size + after.size > self._bytes_left or room < _SMALLEST_ROOM:
            return _lacking(patch, _TOO_LARGE)
        try:
            patch = self._with_text(patch, room)
        except CheckFailed as failure:
            is_large = failure.findings[0].code == "limit-exceeded"
            return _lacking(patch, _TOO_LARGE if is_large else "no patch: the file cannot be read")
        self._characters_left -= sum(map(len, patch.lines)) + len(patch.lines)
        return patch

    def _with_text(self, patch: Patch, room: int) -> Patch:
        before, after = self._old.text(patch.path), self._new.text(patch.path)
        if (before is None and after is None) or ((before is None or after is None) and not (before or after)):
            return _lacking(patch, "no patch: the file is binary")
        if before is None or after is None:
            patch = _lacking(patch, f"the {'old' if before is None else 'new'} file is binary, and is not shown")
        before, after = before or "", after or ""
        self._bytes_left -= len(before) + len(after)
        length = before.count("\n") + after.count("\n")
        if length > self._lines_left // 2:
            return _lacking(patch, _TOO_LARGE)
        self._lines_left -= length
        if before and after and ("\r\n" in before) != ("\r\n" in after):
            patch = _noted(patch, "line ends changed to " + ("CRLF" if "\r\n" in after else "LF"))
            before, after = before.replace("\r\n", "\n"), after.replace("\r\n", "\n")
        documents = self._old.document(patch.path), self._new.document(patch.path)
        is_masked = any(holds_secrets(document) and is_read_whole(document) for document in documents)
        if is_masked:
            patch = _noted(patch, "settings are shown as parsed, without comments, so that secret values stay hidden")
        old, new = (
            _lines(patch.path, *side, is_masked=is_masked) for side in zip((before, after), documents, strict=True)
        )
        return _with_hunks(patch, old, new, room)


def _lines(path: str, text: str, document: Document | None, *, is_masked: bool) -> Lines:
    if is_masked and document is not None and is_read_whole(document):
        return as_parsed(text, document)
    return as_written(path, text)


def _with_hunks(patch: Patch, old: Lines, new: Lines, room: int) -> Patch:
    edits = find_edits(old.real, new.real)
    if not edits:
        return _noted(patch, "no text changed")
    patch = replace(patch, added=sum(len(edit.new) for edit in edits), removed=sum(len(edit.old) for edit in edits))
    # A line that cannot fit is cut first, so that it is never copied whole.
    before, after = ([line[:room] for line in side.shown] for side in (old, new))
    text = "\n".join(hunks(edits, before, after))
    if len(text) > room:
        patch = _lacking(patch, f"cut short: only the first {room:,} characters of this patch are shown")
    return replace(patch, lines=text[:room].split("\n"))


def _entry_notes(old: Entry | None, new: Entry | None) -> Iterator[str]:
    if old is None or new is None:
        yield "added" if old is None else "removed"
    old, after = old or Entry(), new or Entry()
    if old.link != after.link:
        yield f"link target: {old.link or 'none'} -> {after.link or 'none'}"
    if new is not None and old.executable != new.executable:
        yield "now executable" if new.executable else "no longer executable"


def _noted(patch: Patch, note: str) -> Patch:
    return replace(patch, notes=(*patch.notes, note))


def _lacking(patch: Patch, reason: str) -> Patch:
    return replace(_noted(patch, reason), is_whole=False)
