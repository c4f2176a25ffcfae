"""Hides a project's links in git's own `info/exclude` too, since .gitignore changes with the branch and they do not."""

from contextlib import suppress
from pathlib import Path

from agentpack.core.errors import CheckFailed
from agentpack.core.git import GitFailed, run_git
from agentpack.installer.replacement import write_file
from agentpack.packages.editing import remove_entry, set_entry
from agentpack.packages.ignore_block import ignore_lines, pattern_for
from agentpack.packages.places import Places
from agentpack.packages.receipt import IGNORE_BLOCK, read_receipt
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import read_settings


def exclude_file(scope: Scope) -> tuple[Path, str] | None:
    """The file, and the project's folder in its checkout. A linked worktree has no such file of its own."""
    with suppress(GitFailed, ValueError):
        if not scope.is_user:
            git_folder, folder = run_git(scope.root, "rev-parse", "--absolute-git-dir", "--show-prefix").splitlines()
            if not Path(git_folder, "commondir").exists():
                return Path(git_folder, "info", "exclude"), folder
    return None


def exclude_links(scope: Scope, file: Path, folder: str) -> None:
    """Those that the receipt lists. A failure stops nothing, as .gitignore hides them on this branch."""
    receipt = read_receipt(scope)
    prefix = pattern_for(folder).removesuffix("/")
    key = (f"agentpack {prefix}/",)
    with suppress(CheckFailed, OSError):
        content = read_settings(file) or b""
        if receipt.packages:
            lines = ignore_lines(Places(scope), [*receipt.links, *receipt.copies])
            edited = set_entry(IGNORE_BLOCK.file, content, key, [prefix + line for line in lines])
        else:
            edited = remove_entry(IGNORE_BLOCK.file, content, key)
        if edited != content:
            write_file(file, edited)
