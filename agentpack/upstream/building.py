"""Makes an unsigned release of upstream files. Nothing that they name is run or fetched, and no allowance counts."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.builder.backlog import Backlog
from agentpack.builder.derivation import Naming, derive, has_manifest
from agentpack.builder.marketplace import Entry
from agentpack.builder.project import draft, earlier_lock, examine
from agentpack.builder.scan import Hit, judge
from agentpack.builder.selection import Selection
from agentpack.builder.writer import BundleWriter
from agentpack.bundle.facts import suite_entry
from agentpack.bundle.lock import Lock
from agentpack.core.context import Context
from agentpack.core.errors import raise_on_errors
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject
from agentpack.core.paths import on_disk
from agentpack.upstream.archive import Extracted


@dataclass(frozen=True)
class Built:
    # An unsigned tarball.
    bundle: Path
    # None is an error.
    findings: tuple[Finding, ...]


def build(
    extracted: Extracted, naming: Naming, context: Context, entry: Entry | None = None, source: JsonObject | None = None
) -> Built:
    """Without ignore rules or git, so that nothing around the folder or on this machine changes the bytes."""
    root = extracted.root
    if not has_manifest(root):
        _write_derived(root, naming, entry)
    project = examine(root, honour_ignores=False)
    project.selection.restore_executable_bits(extracted.lock)
    project.selection.stated_source = source
    manifest = project.sound_manifest()
    raise_on_errors(project.selection.tree.check_links())
    locked = (earlier_lock(root) if manifest.plugins else None) or Lock({})
    pins = {plugin.name: locked.plugins[plugin.name] for plugin in manifest.plugins if plugin.name in locked.plugins}
    evaluations = [suite_entry(suite) for suite in manifest.evaluations]
    bundle = root.with_name(f"{root.name}.tar.gz")
    with closing(Backlog(bundle.parent)) as backlog, bundle.open("xb") as output:
        writer = BundleWriter(manifest.application["id"], project.selection.files, backlog, context)
        findings = raise_on_errors(_judged(writer.hits))
        contents, _ = draft(project, writer.entries, pins, evaluations, writer.layers)
        first_layer = writer.first_layer(contents.record.content, [contents.lock_bytes], len(contents.lock_bytes))
        writer.finish(first_layer, output)
    return Built(bundle, (*extracted.findings, *findings))


def _write_derived(root: Path, naming: Naming, entry: Entry | None) -> None:
    for path, content in derive(Selection(root, honour_ignores=False), naming, entry).files.items():
        file = on_disk(root, path)
        file.parent.mkdir(exist_ok=True)
        file.unlink(missing_ok=True)  # It may be a link.
        file.write_bytes(content)


def _judged(hits: Iterable[Hit]) -> Iterator[Finding]:
    """With no allowance, as whoever hid the text could have written that too."""
    for finding in judge(hits, ()):
        if finding.code == "hidden-text":
            yield replace(finding, hint="tell its publisher")
        else:
            yield replace(finding, severity="warning", hint="tell its publisher")
