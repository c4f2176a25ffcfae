"""The steps of a build, from a project folder to `app.lock.json` and a tarball."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypedDict, Unpack

from agentpack.builder.backlog import Backlog
from agentpack.builder.derivation import ChosenVersion, Naming
from agentpack.builder.evaluations import run_suites
from agentpack.builder.locked import check_locked
from agentpack.builder.project import Project, draft_record, earlier_lock, examine
from agentpack.builder.scan import judge, judge_record
from agentpack.builder.source_file import SourceFile
from agentpack.builder.workspace import Member
from agentpack.builder.writer import BundleWriter
from agentpack.bundle.facts import suite_entry
from agentpack.bundle.lock import OPENING, Entry, Lock
from agentpack.bundle.record import Record
from agentpack.core import limits
from agentpack.core.about import LOCK_PATH, SIGNATURES_SUFFIX, TEMP_PREFIX
from agentpack.core.atomic import folder_lock, making_folder, replacing, sweep_leftovers, write_atomically
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.findings import Finding, strictly, warning
from agentpack.core.jsondata import JsonObject, without_none
from agentpack.core.reading import digest_chunks, read_range
from agentpack.core.results import Release
from agentpack.manifests.model import PluginRequest
from agentpack.registry.plugins import resolve_plugin
from agentpack.trust.signature_file import lines_about, read_signatures, write_signatures

_IGNORE_START = f"# What agentpack writes here.\n/.gitignore\n/{TEMP_PREFIX}*\n".encode()


class BuildFlags(TypedDict):
    """As a user gives them, on the command line or in Python."""

    output_dir: PathLike | None
    app_id: str | None
    namespace: str | None
    version: str | None
    locked: bool
    update: bool
    run_evals: bool
    strict: bool
    single_layer: bool


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The flags of `build`, which `release` shares."""

    output_dir: PathLike | None = None
    locked: bool = False
    update: bool = False
    run_evals: bool = False
    strict: bool = False
    single_layer: bool = False
    # Refuse files that git does not track, as `release` does.
    tracked_only: bool = False
    naming: Naming = field(default_factory=Naming)

    @classmethod
    def of(cls, **flags: Unpack[BuildFlags]) -> Self:
        return cls(
            output_dir=flags["output_dir"],
            locked=flags["locked"],
            update=flags["update"],
            run_evals=flags["run_evals"],
            strict=flags["strict"],
            single_layer=flags["single_layer"],
            naming=Naming(flags["app_id"], flags["namespace"], flags["version"]),
        )


class Built(NamedTuple):
    release: Release
    version: ChosenVersion


class Identity(NamedTuple):
    """What a build would be, as far as hashing the files tells."""

    version: str
    content_digest: str
    findings: tuple[Finding, ...]


class _Packed(NamedTuple):
    """A build that has passed every check, and only needs to be written."""

    writer: BundleWriter
    record: Record
    lock_text: Backlog
    bundle: Path
    # `None` where the project's own lock is left alone.
    lock_path: Path | None
    version: ChosenVersion
    findings: list[Finding]


def identify(member: Member, options: BuildOptions) -> Identity | None:
    """Much quicker than a build. `None` where only a build can tell."""
    examined = examine(member.folder, member=member, naming=options.naming)
    report = _Findings(options.strict or examined.settings.strict)
    report.add(examined.findings + examined.selection.check_tracked(is_required=options.tracked_only))
    manifest = examined.sound_manifest()
    if manifest.plugins or options.locked:
        return None
    lock = Lock({file.path: entry_of(file) for file in examined.selection.files})
    return Identity(manifest.application["version"], digest_chunks(lock.chunks()), tuple(report.findings))


def build_project(root: Path, options: BuildOptions, context: Context, member: Member | None = None) -> Built:
    with ExitStack() as cleanup:
        # Two steps, so that the list of files is freed before the first layer needs the room.
        packed = _pack(root, options, context, member, cleanup)
        digest, findings = _write(packed)
    record = packed.record.to_json()
    release = Release(record=record, digest=digest, bundle=packed.bundle, findings=(*packed.findings, *findings))
    return Built(release, packed.version)


def _pack(root: Path, options: BuildOptions, context: Context, member: Member | None, cleanup: ExitStack) -> _Packed:
    locked = options.locked
    if locked and options.update:
        raise UsageError.of("usage", "--locked keeps the lock and --update changes it", hint="give one of them")
    folder = root / "dist" if options.output_dir is None else Path(options.output_dir)
    examined = examine(root, member=member, naming=options.naming)
    report = _Findings(options.strict or examined.settings.strict)
    report.add(examined.findings + examined.selection.check_tracked(is_required=options.tracked_only))
    manifest, files = examined.sound_manifest(), examined.selection.files

    # Without plugins, the earlier lock is needed only if it differs, and parsing a large one takes much memory.
    is_read_later = not examined.is_derived and not manifest.plugins and _is_own_lock(root / LOCK_PATH)
    earlier = Lock({}) if is_read_later else _earlier_lock(examined, locked=locked, update=options.update)
    resolve_oci = None if locked else partial(_resolve_oci, root, context)
    pins, findings = examined.pin_plugins(earlier.plugins, resolve_oci)
    report.add(findings)

    cleanup.enter_context(output_folder(folder, ignoring_itself=examined.is_derived))
    backlog = cleanup.enter_context(closing(Backlog(folder)))
    lock_text = cleanup.enter_context(closing(Backlog(folder)))
    writer = BundleWriter(manifest.application["id"], files, backlog, context)
    lock = Lock(writer.entries, pins)
    findings = judge(writer.hits, examined.settings.allowances)
    lock_digest = _set_aside(lock, lock_text)
    if locked and not (is_read_later and _is_lock_file(root / LOCK_PATH, lock_text.size, lock_digest)):
        if is_read_later:
            earlier = _earlier_lock(examined, locked=True, update=False)
        wanted = [plugin.name for plugin in manifest.plugins]
        findings += check_locked(earlier, lock, examined.selection.tree, wanted)
    report.add(findings)

    evaluations = [suite_entry(suite) for suite in manifest.evaluations]
    if options.run_evals:
        evaluations, findings = run_suites(manifest.evaluations, files, examined.settings.eval_timeout)
        report.add(findings)
    # A tarball is cut only where its record says, so one that lists no layers is pushed whole.
    layers = [] if options.single_layer else writer.layers
    record, findings = draft_record(examined, lock, lock_digest, evaluations, layers)
    report.add(findings + judge_record(record.content, writer.hits, examined.settings.allowances))

    bundle = folder / record.facts.application.bundle_name
    lock_path = None if locked or examined.is_derived else root / LOCK_PATH
    writer.entries.clear()  # The lock's text holds them now.
    return _Packed(writer, record, lock_text, bundle, lock_path, examined.version_origin, report.findings)


@contextmanager
def output_folder(folder: Path, *, ignoring_itself: bool) -> Iterator[None]:
    """Creates it if need be. If the block fails, a new folder goes again."""
    is_new = not folder.exists()
    with making_folder(folder):
        if is_new and ignoring_itself:
            write_atomically(folder / ".gitignore", _IGNORE_START)
        try:
            yield
        except BaseException:
            if is_new and os.listdir(folder) == [".gitignore"]:
                (folder / ".gitignore").unlink()
            raise


def hide_from_git(bundle: Path) -> None:
    """By name, as the project may keep archives of its own beside it. The caller holds the folder's lock."""
    file = bundle.with_name(".gitignore")
    rules = file.read_bytes() if file.is_file() else b""
    names = [f"/{bundle.name}".encode(), f"/{bundle.name}{SIGNATURES_SUFFIX}".encode()]
    if rules.startswith(_IGNORE_START) and names[0] not in rules.splitlines():
        write_atomically(file, b"\n".join([*rules.splitlines(), *names, b""]))


def entry_of(file: SourceFile) -> Entry:
    if file.link is not None:
        return Entry(link=file.link)
    return Entry(digest_chunks(file.chunks()), file.size, file.executable)


@dataclass
class _Findings:
    """Collects findings from step to step, and stops the build at the first step that has an error."""

    strict: bool
    findings: list[Finding] = field(default_factory=list)

    def add(self, findings: list[Finding]) -> None:
        self.findings = raise_on_errors([*self.findings, *(strictly(findings) if self.strict else findings)])


def _earlier_lock(project: Project, *, locked: bool, update: bool) -> Lock:
    root = project.selection.root
    if project.is_derived and locked:
        message = "a project with no manifest keeps no lock"
        raise CheckFailed.of("lock-missing", message, hint="leave out --locked, or run `agentpack init` and build once")
    if project.is_derived:
        return Lock({})
    try:
        earlier = None if update else earlier_lock(root)
    except CheckFailed as failure:
        # A merge conflict in a lock without pins loses nothing. Anything else may be another tool's file.
        found = failure.findings[0]
        is_ours = found.code == "lock-invalid" and b'"lockVersion"' in b"".join(read_range(root / LOCK_PATH, 0, 200))
        if is_ours and not locked and not project.sound_manifest().plugins:
            return Lock({})
        hint = found.hint or "restore it, or build with --update to replace it"
        raise CheckFailed.of(found.code, found.message, path=LOCK_PATH, hint=hint) from None
    if locked and earlier is None:
        raise CheckFailed.of("lock-missing", "there is no lock", path=LOCK_PATH, hint="build once without --locked")
    return earlier or Lock({})


def _is_own_lock(path: Path) -> bool:
    return path.is_file() and b"".join(read_range(path, 0, len(OPENING))) == OPENING.encode()


def _is_lock_file(path: Path, size: int, digest: str) -> bool:
    return path.stat().st_size == size and digest_chunks(read_range(path, 0, size)) == digest


def _resolve_oci(root: Path, context: Context, plugin: PluginRequest) -> JsonObject | None:
    found = resolve_plugin(plugin.source, plugin.version, root, context)
    return None if found is None else without_none({"version": found[0], "digest": found[1]})


def _set_aside(lock: Lock, text: Backlog) -> str:
    """Returns its digest. The text of a large lock does not fit in memory beside its entries."""
    for chunk in lock.chunks():
        text.write(chunk)
    limits.LOCK_BYTES.check(text.size, LOCK_PATH)
    return digest_chunks(text.read())


def _write(packed: _Packed) -> tuple[str, list[Finding]]:
    """Both files are complete on disk before either takes the place of an earlier one."""
    writer, lock_text, bundle = packed.writer, packed.lock_text, packed.bundle
    first_layer = writer.first_layer(packed.record.content, lock_text.read(), lock_text.size)
    with folder_lock(bundle.parent):
        sweep_leftovers(bundle.parent)
        hide_from_git(bundle)
        with replacing(bundle) as output:
            digest = writer.finish(first_layer, output)
            output.flush()
            if packed.lock_path is not None:
                with replacing(packed.lock_path) as lock_file:
                    lock_file.writelines(lock_text.read())
        return digest, drop_stale_signatures(bundle, digest)


def drop_stale_signatures(bundle: Path, digest: str) -> list[Finding]:
    # Not `beside`: its module loads cryptography, which most builds do not need.
    path = bundle.with_name(bundle.name + SIGNATURES_SUFFIX)
    if not path.exists():
        return []

    lines = read_signatures(path)
    if (kept := lines_about(lines, digest)) == lines:
        return []
    write_signatures(path, kept)
    message = "the content changed, so the signatures of the earlier build were removed"
    return [warning("signatures-removed", message, path=str(path), hint="sign it again")]
