"""`inspect` and `diff`: look at a release, trusted or not, and say plainly which it is."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.authority.diff import Diff, compare
from agentpack.authority.snapshot import Snapshot, Verdict
from agentpack.builder.packing import survey
from agentpack.builder.project import draft, examine
from agentpack.bundle.folder import is_unpacked
from agentpack.bundle.record import parse_record, suite_entry
from agentpack.bundle.sinks import Spool
from agentpack.core.errors import CheckFailed, disk_errors
from agentpack.core.findings import Finding
from agentpack.core.progress import Progress
from agentpack.registry.connect import Network
from agentpack.trust.policy import Policy, choose_policy
from agentpack.trust.verification import about_the_record, check_policy
from agentpack.workflows.results import PathLike
from agentpack.workflows.targets import Target, find_target, signers_of


@disk_errors()
def diff(
    old: PathLike,
    new: PathLike,
    *,
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Diff:
    """Compare any two of tarball, unpacked folder, project folder and reference. It decides no trust."""
    viewer = Viewer(choose_policy(keys, policy), Network(plain_http, ca_file), progress)
    with viewer.open(old) as before, viewer.open(new) as after:
        return compare(before, after)


@dataclass(frozen=True)
class Viewer:
    policy: Policy
    network: Network
    progress: Progress | None

    @contextmanager
    def open(self, target: PathLike, *, record_will_do: bool = False) -> Iterator[Snapshot]:
        """Missing trust goes into the verdict. Content that is not sound is refused."""
        if os.path.isdir(target) and not is_unpacked(Path(target)):
            yield self._project(Path(target), "this is a project folder, not a release")
            return
        found = find_target(target, self.network)
        if record_will_do and found.published:
            yield self._record_only(found)
            return
        with found.on_disk(self.progress) as path, tempfile.TemporaryFile() as spool:
            yield self._release(found, path, Spool(spool, for_report=True), tolerate_drift=not record_will_do)

    def _release(self, found: Target, path: Path, spool: Spool, *, tolerate_drift: bool) -> Snapshot:
        try:
            checked = found.check(path, found.attest(self.policy), self.policy, spool, self.progress)
            verdict = Verdict(True, signers=signers_of(checked.attestations))
        except CheckFailed as refusal:
            verdict = Verdict(False, _reason(refusal.findings))
            try:
                checked = replace(found, published=None).check(path, (), Policy(), spool, self.progress)
            except CheckFailed:
                # An installed folder has usually gained files. What it may do is what is there now.
                if path.is_dir() and tolerate_drift:
                    return self._project(path, "this folder has changed since it was unpacked", as_it_is=True)
                raise
        reference = found.published.pinned if found.published else None
        return Snapshot(verdict, checked.contents.record, checked.digest, checked.contents, reference)

    def _record_only(self, found: Target) -> Snapshot:
        published = found.published
        assert published is not None
        record_bytes = published.read_record()
        record = parse_record(record_bytes)
        digest = published.tarball_digest
        try:
            attestations = about_the_record(found.name, record_bytes, found.attest(self.policy), found.listing)
            signers = check_policy(record, attestations, self.policy, found.listing)
            reason = "the record is signed, but the files were not downloaded; `agentpack verify` checks those"
            verdict, digest = Verdict(False, reason, signers_of(signers)), signers[0].statement.subjects[0]
        except CheckFailed as refusal:
            verdict = Verdict(False, _reason(refusal.findings))
        return Snapshot(verdict, record, digest, reference=published.pinned)

    def _project(self, root: Path, reason: str, *, as_it_is: bool = False) -> Snapshot:
        project = examine(root, honour_ignores=not as_it_is)
        manifest = project.sound_manifest()
        pins, _ = project.offline_pins()
        entries, _ = survey(project.selection.files, self.progress)
        contents, _ = draft(project, entries, pins, [suite_entry(suite) for suite in manifest.evaluations])
        return Snapshot(Verdict(False, reason), contents.record, contents=contents)


def _reason(findings: Sequence[Finding]) -> str:
    return "; ".join(finding.message for finding in findings[:3] if finding.severity == "error")
