"""What `build --locked` says when the project has drifted from its lock."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from agentpack.bundle.drift import drift
from agentpack.bundle.lock import Lock
from agentpack.core.about import LOCK_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, error
from agentpack.core.tree import Tree

_REBUILD = f"if that is intended, build without --locked and commit {LOCK_PATH}"


def check_locked(locked: Lock, actual: Lock, tree: Tree, plugin_names: list[str]) -> Iterator[Finding]:
    for finding in drift(locked.files, actual.files):
        path = finding.path or ""
        if path in locked.files and _only_line_ends_differ(tree, path, locked.files[path].digest):
            hint = 'git converts them at checkout: add the line "* -text" or "* text=auto eol=lf" to .gitattributes'
            yield error("lock-drift", "only this file's line endings differ from the lock", path=path, hint=hint)
        else:
            message = (
                "this file's content differs from the lock"
                if finding.code == "descriptor-mismatch"
                else finding.message
            )
            yield replace(finding, code="lock-drift", message=message, hint=_REBUILD)
    for name in sorted({*plugin_names, *locked.plugins}):
        if name not in actual.plugins or actual.plugins[name] != locked.plugins.get(name):
            yield error(
                "lock-drift", f'plugin "{name}" is not pinned as the manifest asks', path=LOCK_PATH, hint=_REBUILD
            )


def _only_line_ends_differ(tree: Tree, path: str, digest: str) -> bool:
    with suppress(CheckFailed):
        content = tree.read(path)
        with_lf = content.replace(b"\r\n", b"\n")
        return digest != digest_of(content) and digest in (
            digest_of(with_lf),
            digest_of(with_lf.replace(b"\n", b"\r\n")),
        )
    return False
