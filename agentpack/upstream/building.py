"""Makes an unsigned release of upstream files. Nothing that they name is run or fetched, and no allowance counts."""

import posixpath
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO

from agentpack.builder.backlog import Backlog
from agentpack.builder.defaults import FINAL_REASONS, default_rule
from agentpack.builder.derivation import Naming, derive, has_manifest
from agentpack.builder.marketplace import Entry
from agentpack.builder.pipeline import BuildOptions, drop_stale_signatures, entry_of, hide_from_git, output_folder
from agentpack.builder.project import Project, draft, earlier_lock, examine, require_agreement
from agentpack.builder.scan import judge, judge_record
from agentpack.builder.selection import Selection
from agentpack.builder.writer import BundleWriter
from agentpack.bundle.contents import Contents
from agentpack.bundle.facts import suite_entry
from agentpack.bundle.lock import Lock
from agentpack.core.about import LOCK_PATH
from agentpack.core.atomic import folder_lock, replacing
from agentpack.core.context import Context
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, Severity, error, info, strictly, warning
from agentpack.core.jsondata import JsonObject, pretty
from agentpack.core.paths import name_on_disk, on_disk, parents
from agentpack.core.reading import digest_chunks, read_limited
from agentpack.core.results import Release
from agentpack.core.text import shortened
from agentpack.manifests import agentapp
from agentpack.manifests.formats import load_manifest
from agentpack.upstream.archive import Extracted
from agentpack.upstream.origin import Origin

_ABOUT_OTHER_VERSIONS = ("version-differs", "descriptor-version")
_FROM_A_CLONE = "tell its publisher; or clone it, mend that or allow it in agentpack.toml, and release the folder"


@dataclass(frozen=True)
class Built:
    # An unsigned tarball.
    bundle: Path
    # None is an error.
    findings: tuple[Finding, ...]


def build(
    extracted: Extracted, naming: Naming, context: Context, entry: Entry | None = None, source: JsonObject | None = None
) -> Built:
    """To install or to look at. Whoever does that cannot mend the files, so little but hidden text stops it."""
    project = _examined(extracted, naming, entry, source)
    bundle = extracted.root.with_name(f"{extracted.root.name}.tar.gz")
    with closing(Backlog(bundle.parent)) as backlog, bundle.open("xb") as output:
        writer = BundleWriter(project.sound_manifest().application["id"], project.selection.files, backlog, context)
        findings = raise_on_errors(map(_for_installing, judge(writer.hits, ())))
        contents, _ = draft(project, writer.entries, _pins(project), _evaluations(project), writer.layers)
        _finish(writer, contents, output)
    return Built(bundle, (*extracted.findings, *findings, *_not_shipped(extracted, project)))


def _not_shipped(extracted: Extracted, project: Project) -> list[Finding]:
    shipped = {file.path for file in project.selection.files}
    missing = sorted(extracted.lock.files.keys() - shipped - {LOCK_PATH})
    if not missing:
        return []
    return [warning("left-out", shortened(f"no package holds files such as these: {', '.join(missing)}", 400))]


def rename(root: Path, app_id: str, version: str) -> None:
    """Gives a manifest of the source's own another id and version. All else that it states stays."""
    if not has_manifest(root):
        return
    manifest = load_manifest(Selection(root, honour_ignores=False).tree)
    if (manifest.application["id"], manifest.application["version"]) == (app_id, version):
        return
    if manifest.format != agentapp.FORMAT:
        message = (
            f"this states {manifest.application['id']}, and a mirror can rewrite only an Agent Application Manifest"
        )
        raise CheckFailed.of("namespace-differs", message, path=manifest.path, hint="release this package on its own")
    file = root / manifest.path
    data = read_document(manifest.path, read_limited(file)).data
    data["application"] |= {"id": app_id, "version": version}
    file.unlink()  # It may be a link.
    file.write_bytes(pretty(data))  # JSON is YAML too.


def examine_for_signing(
    extracted: Extracted, origin: Origin, asked: Naming, source: JsonObject | None
) -> tuple[Project, list[Finding]]:
    asked.check()
    app_id = asked.app_id or f"{asked.namespace or origin.kind}.{origin.name}"
    findings = [*extracted.findings, *_remove_private_files(extracted)]
    naming = Naming(app_id=app_id, version=asked.version or origin.version)
    project = _examined(extracted, naming, origin.marketplace_entry(), source)
    manifest, pins = project.sound_manifest(), _pins(project)
    require_agreement(manifest, asked)
    is_recounted = manifest.application["version"].startswith(f"{origin.version}.")
    findings += [found for found in project.findings if not (is_recounted and found.code in _ABOUT_OTHER_VERSIONS)]
    for plugin in manifest.plugins:
        if plugin.name not in pins:
            message = f'plugin "{plugin.name}" is not pinned in the source\'s {LOCK_PATH}'
            findings.append(error("plugin-unresolved", message, path=manifest.path, hint=_FROM_A_CLONE))
    return project, findings


def content_digest(project: Project) -> str:
    lock = Lock({file.path: entry_of(file) for file in project.selection.files}, _pins(project))
    return digest_chunks(lock.chunks())


def build_for_signing(
    extracted: Extracted, origin: Origin, options: BuildOptions, context: Context, source: JsonObject | None
) -> Release:
    """Held to what any release is held to. `source` is the record's."""
    project, findings = examine_for_signing(extracted, origin, options.naming, source)
    manifest, pins = project.sound_manifest(), _pins(project)
    folder = Path("dist" if options.output_dir is None else options.output_dir)
    with output_folder(folder, ignoring_itself=True), closing(Backlog(folder)) as backlog:
        writer = BundleWriter(manifest.application["id"], project.selection.files, backlog, context)
        layers = [] if options.single_layer else writer.layers
        contents, about_evidence = draft(project, writer.entries, pins, _evaluations(project), layers)
        scanned = [*judge(writer.hits, ()), *judge_record(contents.record.content, writer.hits, ())]
        findings += [*about_evidence, *(replace(finding, hint=_FROM_A_CLONE) for finding in scanned)]
        findings = raise_on_errors(strictly(findings) if options.strict else findings)
        bundle = folder / contents.record.facts.application.bundle_name
        with folder_lock(folder):
            hide_from_git(bundle)
            with replacing(bundle) as output:
                digest = _finish(writer, contents, output)
            findings += drop_stale_signatures(bundle, digest)
    return Release(record=contents.record.to_json(), digest=digest, bundle=bundle, findings=tuple(findings))


def _examined(extracted: Extracted, naming: Naming, entry: Entry | None, source: JsonObject | None) -> Project:
    """Without ignore rules or git, so that nothing around the folder or on this machine changes the bytes."""
    if not has_manifest(extracted.root):
        _write_derived(extracted.root, naming, entry)
    project = examine(extracted.root, honour_ignores=False)
    project.selection.restore_executable_bits(extracted.lock)
    project.selection.stated_source = source
    raise_on_errors(project.selection.tree.check_links())
    return project


def _pins(project: Project) -> dict[str, JsonObject]:
    """Those that the source has committed."""
    plugins = project.sound_manifest().plugins
    locked = (earlier_lock(project.selection.root) if plugins else None) or Lock({})
    return {plugin.name: locked.plugins[plugin.name] for plugin in plugins if plugin.name in locked.plugins}


def _evaluations(project: Project) -> list[JsonObject]:
    return [suite_entry(suite) for suite in project.sound_manifest().evaluations]


def _finish(writer: BundleWriter, contents: Contents, output: IO[bytes]) -> str:
    first_layer = writer.first_layer(contents.record.content, [contents.lock_bytes], len(contents.lock_bytes))
    return writer.finish(first_layer, output)


def _remove_private_files(extracted: Extracted) -> list[Finding]:
    """Such as a committed `.env`, which no release holds by default."""

    @cache
    def is_private(path: str, *, is_folder: bool) -> bool:
        rule = default_rule(path, posixpath.basename(path), name_on_disk(extracted.root, path), is_folder)
        return rule is not None and rule.reason not in FINAL_REASONS

    private = [
        path
        for path in (*extracted.lock.files, *extracted.lock.links)
        if is_private(path, is_folder=False) or any(is_private(above, is_folder=True) for above in parents(path))
    ]
    for path in private:
        on_disk(extracted.root, path).unlink(missing_ok=True)
    return [info("left-out", shortened(f"left out by default: {', '.join(private)}", 400))] if private else []


def _write_derived(root: Path, naming: Naming, entry: Entry | None) -> None:
    for path, content in derive(Selection(root, honour_ignores=False), naming, entry).files.items():
        file = on_disk(root, path)
        file.parent.mkdir(exist_ok=True)
        file.unlink(missing_ok=True)  # It may be a link.
        file.write_bytes(content)


def _for_installing(finding: Finding) -> Finding:
    severity: Severity = "error" if finding.code == "hidden-text" else "warning"
    return replace(finding, severity=severity, hint="tell its publisher")
