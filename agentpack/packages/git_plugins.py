"""Makes an unsigned release of a plugin that is pinned to a commit, so that it is gated and stored like any other.

The cache keeps the commit's files and not the release, because only the files can be held to the pin again.
"""

import tarfile
import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from agentpack.builder.backlog import Backlog
from agentpack.builder.derivation import Naming, derive, has_manifest
from agentpack.builder.project import draft, earlier_lock, examine
from agentpack.builder.proposal import slug
from agentpack.builder.scan import judge
from agentpack.builder.selection import Selection
from agentpack.builder.writer import BundleWriter
from agentpack.bundle.facts import Pin, suite_entry
from agentpack.bundle.lock import Lock
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.paths import is_safe_version
from agentpack.core.versions import is_version
from agentpack.packages.git_commits import check_commit, extract_commit, fetch_commit, remote_of
from agentpack.registry.cache import Cache, not_cached

_NO_VERSION = "0.0.0"
_LONGEST_NAME = 60


def build_plugin(pin: Pin, cache: Cache, context: Context, cleanup: ExitStack, *, offline: bool) -> Path:
    """The tarball, which lasts until `cleanup` closes. None of the plugin's code is run."""
    name = slug(pin.name)[:_LONGEST_NAME].strip("-") or "plugin"
    root, committed = _committed_files(pin, name, cache, cleanup, offline=offline)
    if not has_manifest(root):
        naming = Naming(app_id=f"git.{name}", version=_version_of(pin))
        derived = derive(Selection(root, honour_ignores=False), naming, None)
        for path, content in derived.files.items():
            with (root / path).open("xb") as file:
                file.write(content)
    bundle = root.with_name(f"{name}.tar.gz")
    _pack(root, committed, bundle, context)
    return bundle


def _committed_files(pin: Pin, name: str, cache: Cache, cleanup: ExitStack, *, offline: bool) -> tuple[Path, Lock]:
    def extracted(archive: Path) -> tuple[Path, Lock]:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / name
        root.mkdir()
        return root, extract_commit(archive, pin, root)

    url, _ = remote_of(pin)
    entry = cache.path("commits", str(pin.digest))
    with suppress(OSError, ValueError, tarfile.TarError, CheckFailed):
        return extracted(entry)
    if offline:
        raise not_cached(f'the plugin "{pin.name}"', url)

    def fetch(staging: Path) -> Path:
        archive = fetch_commit(pin, staging)
        check_commit(archive, pin)  # Before it can take the place of an entry.
        return archive

    return extracted(cache.fill(entry, fetch, cleanup))


def _version_of(pin: Pin) -> str:
    """A pin's version can also be the range or the branch that was asked for."""
    if pin.version is not None and is_safe_version(pin.version) and is_version(pin.version):
        return pin.version
    return _NO_VERSION


def _pack(root: Path, committed: Lock, bundle: Path, context: Context) -> None:
    """Without ignore rules or git, so that nothing around the folder or on this machine changes the bytes."""
    project = examine(root, honour_ignores=False)
    project.selection.restore_executable_bits(committed)
    manifest = project.sound_manifest()
    locked = Lock({})
    if manifest.plugins:
        locked = earlier_lock(root) or locked
    pins = {plugin.name: locked.plugins[plugin.name] for plugin in manifest.plugins if plugin.name in locked.plugins}
    evaluations = [suite_entry(suite) for suite in manifest.evaluations]
    with closing(Backlog(bundle.parent)) as backlog, bundle.open("xb") as output:
        writer = BundleWriter(manifest.application["id"], project.selection.files, backlog, context)
        # With no allowance, as whoever hid the text could have written that too.
        hidden = judge([hit for hit in writer.hits if hit.code == "hidden-text"], ())
        raise_on_errors(replace(finding, hint="tell the plugin's publisher") for finding in hidden)
        contents, _ = draft(project, writer.entries, pins, evaluations, writer.layers)
        first_layer = writer.first_layer(contents.record.content, [contents.lock_bytes], len(contents.lock_bytes))
        writer.finish(first_layer, output)
