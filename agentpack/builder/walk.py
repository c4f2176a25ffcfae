"""Walks a project and decides, entry by entry, what ships."""

import os
import stat
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from agentpack.builder.checkout import Checkout, find_checkout, is_checkout_top
from agentpack.builder.defaults import FINAL_REASONS, NEVER_LOADED, default_rule
from agentpack.builder.ignore import IgnoreFile, IgnoreRule, read_rules
from agentpack.builder.installed import Installed, installed_above, installed_rule
from agentpack.builder.source_file import ConvertedFile, SourceFile, stamp_of
from agentpack.core import git, limits, system
from agentpack.core.findings import Finding, warning
from agentpack.core.paths import from_disk, parents

OWN_IGNORE_FILE = ".agentpackignore"
UNREADABLE = "a folder that cannot be read"

_NOT_A_FILE = "a socket, a FIFO or a device"


@dataclass
class Walk:
    files: list[SourceFile] = field(default_factory=list)
    # The topmost paths that stay out, with the rule for each. A folder's path ends in "/".
    left_out: dict[str, IgnoreRule] = field(default_factory=dict)
    # Paths that ship although a rule hides them: by this "!" line or, for `None`, because git tracks them.
    brought_back: dict[str, IgnoreRule | None] = field(default_factory=dict)
    # Files that ship although git neither tracks nor ignores them, in a project that it tracks.
    untracked: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Without its index, which only the walk reads.
    checkout: Checkout | None = None


@dataclass(frozen=True)
class _Scope:
    """The rules in force in one folder, innermost first."""

    git_rules: tuple[IgnoreFile, ...] = ()
    own_rules: tuple[IgnoreFile, ...] = ()
    checkout: Checkout | None = None
    # The length of the project path at which the repository's own paths start.
    checkout_start: int = 0
    ignore_case: bool = False
    # Set inside a folder that git ignores but that is entered for the tracked files in it.
    hidden_by: IgnoreRule | None = None
    honours_ignores: bool = True
    # Each ends in "/", a file's too.
    only: tuple[str, ...] = ()
    # `None` in an installed release, where a receipt must not hide what a framework loads.
    installed: Installed | None = None


class Surroundings(NamedTuple):
    """What lies around a project that is a member of a workspace."""

    root: Path
    checkout: Checkout | None


def walk(
    root: Path, *, honour_ignores: bool = True, around: Surroundings | None = None, only: Sequence[str] = ()
) -> Walk:
    """An installed release is walked without `honour_ignores`: a framework loads its files whatever git thinks.

    If `only` is given, nothing ships but those files and folders.
    """
    result = Walk()
    scope = _scope_at_root(root.resolve(), around, result) if honour_ignores else _Scope(honours_ignores=False)
    scope = replace(scope, only=tuple(f"{path}/" for path in only))
    if scope.checkout is not None:
        result.checkout = replace(scope.checkout, modes={}, tracked_folders=frozenset())
    pending = [(os.fspath(root), "", scope)]
    while pending:
        folder, prefix, scope = pending.pop()
        try:
            pending += _visit(folder, prefix, scope, result)
        except PermissionError:
            # An installed folder may hold one that is not the operator's, such as lost+found.
            if honour_ignores or not prefix:
                raise
            result.left_out[prefix] = IgnoreRule(prefix, reason=UNREADABLE)
        limits.FILES.check(len(result.files))
    result.files.sort(key=lambda file: file.path)
    return result


def hides_folder(top: Path, folder: Path, ignore_file: str = OWN_IGNORE_FILE) -> IgnoreRule | None:
    """The line of an ignore file from `top` down that hides `folder` as a whole."""
    steps = folder.relative_to(top).parts
    return _hiding_an_ancestor(_rules_above(top, steps, ignore_file), steps)


def _scope_at_root(root: Path, around: Surroundings | None, result: Walk) -> _Scope:
    checkout = find_checkout(root, around.checkout if around else None)
    # A member that is a submodule keeps the workspace's rules.
    tops = [place for place in (checkout.top if checkout else None, around.root if around else None) if place]
    top = min(tops, key=lambda place: len(place.parts), default=root)
    steps = root.relative_to(top).parts
    if checkout is None:
        scope = _Scope(git_rules=_as_files(_rules_above(top, steps, ".gitignore"), steps, ignore_case=False))
    else:
        scope = _scope_in_git(checkout, result)
    own_rules = _as_files(_rules_above(top, steps, OWN_IGNORE_FILE), steps, ignore_case=scope.ignore_case)
    return replace(scope, own_rules=own_rules, installed=installed_above(root))


def _rules_above(top: Path, steps: tuple[str, ...], name: str) -> list[tuple[list[IgnoreRule], int]]:
    """Each outer file's rules, and how many steps down from the top it lies. The innermost comes first."""
    return [
        (read_rules(top.joinpath(*steps[:depth], name), "../" * (len(steps) - depth) + name), depth)
        for depth in reversed(range(len(steps)))
    ]


def _as_files(
    outer: list[tuple[list[IgnoreRule], int]], steps: tuple[str, ...], *, ignore_case: bool
) -> tuple[IgnoreFile, ...]:
    return tuple(
        IgnoreFile(rules, above="".join(f"{step}/" for step in steps[at:]), ignore_case=ignore_case)
        for rules, at in outer
        if rules
    )


def _scope_in_git(checkout: Checkout, result: Walk) -> _Scope:
    steps = checkout.folder.relative_to(checkout.top).parts
    scope = _entering(checkout, _Scope(), "", result)
    outer = [*_rules_above(checkout.top, steps, ".gitignore"), (_exclude_rules(checkout), 0)]
    hidden_by = _hiding_an_ancestor(outer, steps)
    if hidden_by and not checkout.modes:
        # The repository disowns the whole folder, so it is a project outside git. What else it hides stays hidden.
        outer = [
            ([rule for rule in rules if not _hiding_an_ancestor([([rule], at)], steps)], at) for rules, at in outer
        ]
        scope, hidden_by = _Scope(), None
    return replace(scope, git_rules=_as_files(outer, steps, ignore_case=scope.ignore_case), hidden_by=hidden_by)


def _hiding_an_ancestor(outer: list[tuple[list[IgnoreRule], int]], steps: tuple[str, ...]) -> IgnoreRule | None:
    sets = [(IgnoreFile(rules), at) for rules, at in outer] if steps else []
    for depth, step in enumerate(steps):
        matches = (rules.match("/".join(steps[at : depth + 1]), step, True) for rules, at in sets if at <= depth)
        rule = next(filter(None, matches), None)
        if rule and not rule.includes:
            return rule
    return None


def _exclude_rules(checkout: Checkout) -> list[IgnoreRule]:
    personal, local = checkout.exclude_files()
    return read_rules(personal, str(personal)) + read_rules(local, ".git/info/exclude")


def _entering(checkout: Checkout, scope: _Scope, prefix: str, result: Walk) -> _Scope:
    if checkout.problem:
        message = f"git could not be asked what it tracks ({checkout.problem}), so ignore files alone decide"
        hint = "install git, or mend what it reports"
        result.findings.append(warning("git-unavailable", message, path=prefix or None, hint=hint))
    if checkout.unwatched:
        message = f"git does not watch {checkout.unwatched[0]} (sparse checkout or skip-worktree), so it may differ"
        result.findings.append(warning("git-partial", message, hint="build from a full checkout"))
    ignore_case = checkout.setting("core.ignorecase", False)
    return replace(scope, checkout=checkout, checkout_start=len(prefix), ignore_case=ignore_case)


def _visit(folder: str, prefix: str, scope: _Scope, result: Walk) -> list[tuple[str, str, _Scope]]:
    with os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing}
    if scope.honours_ignores:
        scope = _with_rules_in(Path(folder), prefix, entries, scope, result)
    installed_names: set[str] = set()
    if scope.installed is not None:
        installed = scope.installed.entering(folder, entries)
        installed_names = installed.among(folder, entries)
        if installed is not scope.installed:
            scope = replace(scope, installed=installed)
    subfolders = []
    disk_folder = os.path.join(folder, "")
    for name, entry in entries.items():
        if not name.isascii():
            name = _as_nfc(name)
        path, is_folder = prefix + name, system.is_real_folder(entry)
        shown = f"{path}/" if is_folder else path
        if scope.only and not _is_picked(path, is_folder, scope.only):
            continue
        if entry.name in installed_names:
            result.left_out[shown] = installed_rule(shown)
            continue
        rule, inherited = _judge(path, name, entry.path, is_folder, scope, result)
        if rule is not None:
            result.left_out[shown] = rule
        elif is_folder:
            subfolders.append((entry.path, shown, _hidden(scope, inherited)))
        elif (file := _source_file(path, disk_folder, entry, scope)) is not None:
            if name != entry.name:
                file = file._replace(disk_name=entry.name)
            if system.IS_WINDOWS and _is_converted(file, scope):
                file = ConvertedFile.of(file)
            result.files.append(file)
            if _is_untracked(path, scope, result):
                result.untracked.append(path)
        else:
            result.left_out[path] = IgnoreRule(name, reason=_NOT_A_FILE)
    if not entries and _index_mode(prefix.removesuffix("/"), scope) == git.SUBMODULE:
        hint = "run `git submodule update --init`"
        result.findings.append(warning("submodule-empty", "this submodule is empty", path=prefix, hint=hint))
    return subfolders


def _hidden(scope: _Scope, rule: IgnoreRule | None) -> _Scope:
    return scope if scope.hidden_by is rule else replace(scope, hidden_by=rule)


def _is_picked(path: str, is_folder: bool, picks: tuple[str, ...]) -> bool:
    """Also a folder on the way to a pick."""
    return f"{path}/".startswith(picks) or (is_folder and any(pick.startswith(f"{path}/") for pick in picks))


def _with_rules_in(
    folder: Path, prefix: str, names: dict[str, os.DirEntry[str]], scope: _Scope, result: Walk
) -> _Scope:
    def rule_sets(rules: list[IgnoreRule]) -> tuple[IgnoreFile, ...]:
        return (IgnoreFile(rules, below=prefix, ignore_case=scope.ignore_case),) if rules else ()

    nested = None
    if prefix and ".git" in names and is_checkout_top(folder):
        nested = find_checkout(folder)
    if nested:
        scope = _entering(nested, scope, prefix, result)
        scope = replace(scope, git_rules=rule_sets(_exclude_rules(nested)) + scope.git_rules, hidden_by=None)
    if ".gitignore" in names:
        rules = read_rules(folder / ".gitignore", f"{prefix}.gitignore")
        scope = replace(scope, git_rules=rule_sets(rules) + scope.git_rules)
    if OWN_IGNORE_FILE in names:
        rules = read_rules(folder / OWN_IGNORE_FILE, prefix + OWN_IGNORE_FILE)
        scope = replace(scope, own_rules=rule_sets(rules) + scope.own_rules)
    return scope


def _judge(
    path: str, name: str, disk_path: str, is_folder: bool, scope: _Scope, result: Walk
) -> tuple[IgnoreRule | None, IgnoreRule | None]:
    """The rule that leaves the entry out; or, for a folder that is entered, the one that hides what is untracked."""
    own, own_depth = _innermost(scope.own_rules, path, name, is_folder)
    if own and not own.includes:
        return own, None
    default = default_rule(path, name, disk_path, is_folder) or _other_checkout(path, disk_path, is_folder, scope)
    if default and (scope.honours_ignores or default.reason in NEVER_LOADED):
        # A line above the project was written for another one, so it brings no private file back.
        if not own or own_depth < 0 or default.reason in FINAL_REASONS or not _names(own, default):
            return default, None
        result.brought_back[path] = own
    rule, depth = scope.hidden_by, -1
    if rule is None:
        rule, depth = _innermost(scope.git_rules, path, name, is_folder)
    if rule is None or rule.includes:
        return None, None
    if own and own_depth >= depth:
        result.brought_back[path] = own
        return None, None
    if _index_mode(path, scope):
        result.brought_back[path] = None
        return None, rule
    if is_folder and scope.checkout and path[scope.checkout_start :] in scope.checkout.tracked_folders:
        return None, rule
    return rule, None


def _names(line: IgnoreRule, default: IgnoreRule) -> bool:
    """`!*.json` and `!docs/**` are about other files: only a line that names it brings a private file back."""
    last, default_last = (rule.pattern.removeprefix("!").rstrip("/").rpartition("/")[2] for rule in (line, default))
    return last == default_last or not set(last) & set("*?[")


def _other_checkout(path: str, disk_path: str, is_folder: bool, scope: _Scope) -> IgnoreRule | None:
    """Git would add none of the files in a worktree, or in a clone that is no submodule."""
    if not is_folder or not scope.checkout or not is_checkout_top(Path(disk_path)):
        return None
    if _index_mode(path, scope) or path[scope.checkout_start :] in scope.checkout.tracked_folders:
        return None
    return IgnoreRule(f"{path}/", reason="another git checkout")


def _innermost(sets: tuple[IgnoreFile, ...], path: str, name: str, is_folder: bool) -> tuple[IgnoreRule | None, int]:
    for rules in sets:
        if rule := rules.match(path, name, is_folder):
            return rule, rules.depth
    return None, 0


def _index_mode(path: str, scope: _Scope) -> str | None:
    return scope.checkout.modes.get(path[scope.checkout_start :]) if scope.checkout else None


def _is_untracked(path: str, scope: _Scope, result: Walk) -> bool:
    """A new member of a tracked workspace counts. What a "!" line brings back was chosen on purpose."""
    checkout = scope.checkout
    if checkout is None or not (checkout.whole or checkout).modes or _index_mode(path, scope):
        return False
    if scope.ignore_case and path[scope.checkout_start :].casefold() in checkout.tracked_in_any_case:
        return False
    return not any(result.brought_back.get(chosen) for chosen in (path, *parents(path)))


def _is_converted(file: SourceFile, scope: _Scope) -> bool:
    if scope.checkout is None or file.link is not None:
        return False
    return file.path[scope.checkout_start :] in scope.checkout.converted


def _source_file(path: str, disk_folder: str, entry: os.DirEntry[str], scope: _Scope) -> SourceFile | None:
    status = system.status_of(entry)
    if system.is_link(status):
        return SourceFile(path, disk_folder, 0, False, _as_nfc(system.read_link(entry.path)), stamp_of(status))
    if not stat.S_ISREG(status.st_mode):
        return None
    # Python on Windows makes the bit up from the name's ending.
    executable = bool(status.st_mode & stat.S_IXUSR) and not system.IS_WINDOWS
    mode = _index_mode(path, scope)
    if scope.checkout and mode:
        # Where the file system has no links or no exec bits, only the index knows.
        if mode == git.LINK and not scope.checkout.setting("core.symlinks", True) and status.st_size < 4096:
            target = _as_nfc(os.fsdecode(Path(entry.path).read_bytes()))
            return SourceFile(path, disk_folder, 0, False, target, stamp_of(status))
        if mode == git.EXECUTABLE:
            executable = True
        elif executable:
            executable = scope.checkout.setting("core.filemode", True)
    return SourceFile(path, disk_folder, status.st_size, executable, None, stamp_of(status))


def _as_nfc(name: str) -> str:
    return unicodedata.normalize("NFC", from_disk(name))
