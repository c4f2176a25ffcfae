"""What git's commits say of a project's lock and settings files. Without git, or a commit, they say nothing."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.git import GitFailed, run_git
from agentpack.core.versions import is_older
from agentpack.packages.editing import read_entry
from agentpack.packages.entries import Claim, digest_of_entry
from agentpack.packages.lock import LockedPackage, parse_lock
from agentpack.packages.scope import Scope

_LOCKS_SEARCHED = 10
_SEARCH_SECONDS = 10


def lock_at(scope: Scope, commit: str) -> dict[str, LockedPackage]:
    """Empty if there is none that can be read."""
    with suppress(CheckFailed):
        if content := _file_at(scope, commit, scope.lock_file):
            return parse_lock(PACKAGE_LOCK_PATH, content)
    return {}


def is_committed(scope: Scope, claim: Claim, commit: str = "HEAD") -> bool:
    """Whether the commit has the entry, with this very value."""
    file, parts = claim.key
    with suppress(CheckFailed):
        value = read_entry(file, _file_at(scope, commit, scope.locate(file)), parts)
        return digest_of_entry(parts, value) == claim.digest
    return False


def left_by_rollbacks(
    scope: Scope, entries: Collection[Claim], lock: Mapping[str, LockedPackage], names: Collection[str]
) -> dict[Claim, str]:
    """Those `entries` that an earlier commit's lock lists for one of `names`, each with its package.

    An entry that has been away since then, or that an update dropped, was put back by the user and is theirs.
    """
    found: dict[Claim, str] = {}
    waiting = set(entries)
    for commit in _commits_of_lock(scope) if waiting and names else ():
        for name, earlier in lock_at(scope, commit).items():
            was_updated = name in lock and is_older(earlier.version, than=lock[name].version)
            if name in names and not was_updated:
                found |= dict.fromkeys(waiting.intersection(earlier.settings or ()), name)
        waiting = {claim for claim in waiting.difference(found) if is_committed(scope, claim, commit)}
        if not waiting:
            break
    return found


def _commits_of_lock(scope: Scope) -> list[str]:
    """Newest first."""
    with suppress(GitFailed):
        arguments = ("rev-list", f"--max-count={_LOCKS_SEARCHED}", "HEAD", "--", PACKAGE_LOCK_PATH)
        return [] if scope.is_user else run_git(scope.root, *arguments, timeout=_SEARCH_SECONDS).split()
    return []


def _file_at(scope: Scope, commit: str, real: Path) -> bytes | None:
    if scope.is_user:
        return None
    try:
        text = run_git(scope.root, "cat-file", "blob", f"{commit}:./{real.relative_to(scope.root).as_posix()}")
    except GitFailed:
        return None
    return text.encode(errors="surrogateescape")
