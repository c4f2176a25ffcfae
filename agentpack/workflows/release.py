"""`release`: build, sign and push, unless that content is published already."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from agentpack.builder.derivation import ChosenVersion
from agentpack.builder.pipeline import BuildOptions, Built, Identity, build_project
from agentpack.bundle.record import parse_record
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, info, warning
from agentpack.core.results import Release
from agentpack.core.versions import is_older, version_in
from agentpack.registry.download import download
from agentpack.registry.published import Published
from agentpack.registry.reference import Reference
from agentpack.registry.store import Withheld
from agentpack.registry.upload import tag_to_write
from agentpack.sources.local_bundle import LocalBundle, open_bundle
from agentpack.sources.unchanged import find_unchanged, published_at
from agentpack.trust.methods.interfaces import Signer
from agentpack.upstream.packages import Request, build_release, find
from agentpack.workflows.push import push_bundle
from agentpack.workflows.sign import sign_bundle


class Released(NamedTuple):
    status: Literal["published", "unchanged"]
    release: Release


@dataclass(frozen=True, kw_only=True)
class Publisher:
    signer: Signer
    context: Context
    allow_unevaluated: bool
    force: bool
    single_layer: bool = False
    allow_dirty: bool = False

    def build_options(self, options: BuildOptions) -> BuildOptions:
        return replace(options, tracked_only=not self.allow_dirty)

    def unchanged(self, destination: Reference, identity: Identity) -> Released | None:
        found = self._same_content(destination, identity)
        if self._has_too_many_layers(found):
            return None
        return found

    def _has_too_many_layers(self, found: Released | None) -> bool:
        """Calling such a release unchanged would leave a reader of the first layer with none of its files."""
        return self.single_layer and found is not None and "layers" in found.release.record

    def _same_content(self, destination: Reference, identity: Identity) -> Released | None:
        found = find_unchanged(
            destination, identity.version, identity.content_digest, self.signer.verifier, self.context
        )
        if found is None:
            return None
        note = info("already-published", "this content is published under this version, and signed by this signer")
        return Released("unchanged", replace(found, findings=(*_still_true(identity.findings), note)))

    def publish(self, built: Built, destination: Reference) -> Released:
        local = built.release
        assert local.bundle is not None
        found = self._same_content(destination, Identity(built.version.text, local.content_digest, local.findings))
        is_repacked = self._has_too_many_layers(found)
        if is_repacked:
            found = None
        if found is not None and found.release.digest != local.digest:
            return _with_note_on_tarball(found, local.bundle)
        bundle = open_bundle(local.bundle, self.context)
        if found is None and not self.force:
            if (twin := self._published_twin(bundle, destination)) is not None:
                return self._cosign(twin, local, destination)
            if built.version.is_counted:
                _require_newest(built.version, destination, self.context)
        signed = sign_bundle(bundle, self.signer, self.allow_unevaluated)
        try:
            pushed = push_bundle(bundle, destination, self.context, force=self.force)
        except CheckFailed as refusal:
            explained = (_explained(finding, built.version, is_repacked) for finding in refusal.findings)
            raise CheckFailed(*explained) from None
        findings = _still_true((*local.findings, *signed.findings, *pushed.findings))
        return Released("published" if found is None else "unchanged", replace(pushed, findings=findings))

    def _published_twin(self, bundle: LocalBundle, destination: Reference) -> Published | None:
        """Another tarball under this version, which says what this one says but for where it was built."""
        tag = tag_to_write(destination, bundle.record.facts.application.version)
        try:
            published = published_at(destination._replace(tag=tag), self.context)
            if published is None or published.manifest == bundle.manifest:
                return None
            theirs = parse_record(published.read_record())
        except (CheckFailed, Withheld):
            return None  # The push will mend it or refuse.
        ours = bundle.record
        claims = theirs.claims._replace(
            source=ours.claims.source, builder=ours.claims.builder, layers=ours.claims.layers
        )
        is_same = (theirs.facts, claims) == (ours.facts, ours.claims)
        return published if is_same and not (self.single_layer and theirs.claims.layers) else None

    def _cosign(self, twin: Published, local: Release, destination: Reference) -> Released:
        """Locks pin the published digest, so that tarball gets the signature, once it has proved intact."""
        with tempfile.TemporaryDirectory() as staging:
            tarball, _ = download(twin, Path(staging), (), self.context)
            bundle = open_bundle(tarball, self.context)
            signed = sign_bundle(bundle, self.signer, self.allow_unevaluated)
            pushed = push_bundle(bundle, destination, self.context, force=False)
        source = bundle.record.claims.source
        claim = f"the commit {source.revision} of {source.repository or 'its repository'}" if source else "no commit"
        note = warning("cosigned", f"these files were published already, so that release was signed; it names {claim}")
        findings = _still_true((*local.findings, *signed.findings, *pushed.findings, note))
        return Released("published", replace(pushed, bundle=None, findings=findings))


def release(project: Path, destination: Reference, publisher: Publisher, options: BuildOptions) -> Released:
    built = build_project(project, publisher.build_options(options), publisher.context)
    return publisher.publish(built, destination)


def release_source(request: Request, destination: Reference, publisher: Publisher, options: BuildOptions) -> Released:
    """Mirrors a package of a git repository."""
    origin = find(request, publisher.context).origin
    local = build_release(origin, options, publisher.context)
    version = ChosenVersion(local.record["application"]["version"], None, "name a newer tag, or pass --version")
    return publisher.publish(Built(local, version), destination)


def _require_newest(version: ChosenVersion, destination: Reference, context: Context) -> None:
    """Moving a folder, or rewriting history, starts the count again. Nobody would be updated to that release."""
    if destination.tag is not None or destination.digest is not None:
        return
    newest = published_at(destination, context)
    tag = newest.reference.tag if newest else None
    if tag is not None and is_older(version.text, than=version_in(tag)):
        message = f"counting this folder's commits gives {version.text}, but {version_in(tag)} is already published"
        hint = "state a higher version in the project's own manifest, or pass --force to publish the lower one"
        raise CheckFailed.of("downgrade", message, path=str(destination), hint=hint)


def _with_note_on_tarball(found: Released, bundle: PathLike) -> Released:
    message = "this tarball is from another git revision than the published one, so it is left unsigned"
    note = info("already-published", message, path=str(bundle), hint="`agentpack pull` gives the signed one")
    return found._replace(release=replace(found.release, findings=(*found.release.findings, note)))


def _still_true(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """The earlier build's signatures are gone, but the release has its own."""
    return tuple(finding for finding in findings if finding.code != "signatures-removed")


def _explained(finding: Finding, version: ChosenVersion, is_repacked: bool) -> Finding:
    """Says why the version is taken, and names the file in which to raise it."""
    if finding.code != "version-exists":
        return finding
    if is_repacked:
        message = f"version {version.text} is already published at {finding.path} with this content, in several layers"
        hint = "raise the version, or pass --force to replace it with one layer, which changes its digest"
        return replace(finding, message=message, path=version.file, hint=hint)
    message = f"version {version.text} is already published at {finding.path}, with other content or other evidence"
    return replace(finding, message=message, path=version.file, hint=version.hint)
