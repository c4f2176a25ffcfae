"""What "verified" means. The checks that stand behind that word are made from this module, in this order.

1. A trusted publisher's signature holds over the envelope's exact bytes, and the payload and predicate types are ours.
   A publisher is a key or an identity, is not revoked, and is not a reviewer.
2. The tarball's digest is a subject of that signature. Nothing is decompressed before this, and what is read
   next is what was hashed.
3. The record inside equals the signed predicate. Lock, manifest and descriptor match its digests, and its
   identity and authority are the manifest's.
4. The entries are exactly the lock's: none added, missing, repeated, retyped or changed, and nothing after the end.
5. Every layer of the policy holds, with its threshold and any approval that it requires, and a tag that is a
   version is the record's version.

The ceilings on grants need the frameworks, so `sources/opening.py` applies that part of step 5, last.
A tarball is read once, so the part of step 3 that needs the manifest's text follows step 4.
Trust comes only from the `Policy` argument, never from the thing being checked.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agentpack.bundle.contents import Contents, open_tree
from agentpack.bundle.facts import Facts, LockFacts, facts_in_files
from agentpack.bundle.folder import Folder
from agentpack.bundle.lock import Lock, largest_lock, parse_lock
from agentpack.bundle.reader import Tarball
from agentpack.bundle.record import Record, parse_record
from agentpack.core import limits
from agentpack.core.about import DESCRIPTOR_PATH, LOCK_PATH, RECORD_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import JsonObject, canonical
from agentpack.core.paths import check_paths
from agentpack.core.signer import Signer
from agentpack.core.versions import tag_misnames
from agentpack.manifests.descriptor import load_descriptor
from agentpack.manifests.formats import load_manifest
from agentpack.manifests.model import REQUEST_MEMBERS
from agentpack.trust import refusals
from agentpack.trust.approvals import check_approvals
from agentpack.trust.attestations import Attestation, Signatures, signers_of, sort_signatures
from agentpack.trust.ceilings import check_release
from agentpack.trust.parties import count_signers
from agentpack.trust.policy import Policy

Reader = Tarball | Folder


class Listing(NamedTuple):
    """How a registry lists a release."""

    manifest_digest: str
    record_digest: str
    tag: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Intact:
    """The files, the lock and the record's facts agree. Anyone could have made them."""

    contents: Contents
    # The tarball's. For a folder it is known only from a signature.
    digest: str | None
    warnings: tuple[Finding, ...]
    # The lines that a copy keeps. Those that count come first, and nothing has checked the others.
    signatures: tuple[bytes, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Verified(Intact):
    """All five steps have passed. Only `check_verified` makes one."""

    # One for each distinct publisher that counts, so never none.
    attestations: tuple[Attestation, ...]
    # One for each reviewer who approved exactly this release.
    approvals: tuple[Attestation, ...]

    @property
    def signers(self) -> tuple[Signer, ...]:
        return signers_of(self.attestations)

    @property
    def approvers(self) -> tuple[Signer, ...]:
        return signers_of(self.approvals)


class SignedRecord(NamedTuple):
    """A record that trusted publishers signed and the policy accepts. No file was read, so its facts are unchecked."""

    record: Record
    attestations: tuple[Attestation, ...]
    approvals: tuple[Attestation, ...]
    warnings: tuple[Finding, ...]


def check_signatures(lines: Iterable[bytes], policy: Policy, name: str, listing: Listing | None) -> Signatures:
    """Step 1. In a registry it also settles that the manifest is a subject, before any layer is downloaded."""
    signatures = sort_signatures(lines, policy, name)
    if not signatures.publishers:
        reviewers = [item.signer.entries[0] for item in signatures.reviewers]
        raise refusals.no_publisher(name, policy, signatures.objections, reviewers, signatures.strangers)
    if listing is None:
        return signatures
    about_it = [item for item in signatures.publishers if listing.manifest_digest in item.statement.subjects]
    if not about_it:
        raise refusals.other_release(name, signatures.publishers[0].statement)
    return signatures._replace(publishers=about_it)


def check_verified(reader: Reader, signatures: Signatures, policy: Policy, listing: Listing | None) -> Verified:
    """Steps 2 to 5, on what `check_signatures` returned."""
    publishers = signatures.publishers
    if isinstance(reader, Tarball):
        publishers = _about_the_tarball(reader, publishers)
    record_bytes = reader.read_record()
    publishers = _about_the_record(reader.name, record_bytes, publishers)
    intact = _check_content(reader, record_bytes, listing)
    signed = _check_signed(intact.contents.record, signatures._replace(publishers=publishers), policy, listing)
    digest = intact.digest or publishers[0].statement.subjects[0]
    warnings = (*intact.warnings, *signed.warnings)
    return Verified(intact.contents, digest, warnings, signed.attestations, signed.approvals)


def check_intact(reader: Reader, listing: Listing | None) -> Intact:
    """What is left of steps 3 and 4 without a signature."""
    return _check_content(reader, reader.read_record(), listing)


def check_may_be_unsigned(policy: Policy) -> None:
    """`--allow-unsigned` is the user's own choice, so it cannot set aside what the system says about signers."""
    findings = []
    for layer in policy.layers:
        if layer.requires_approval:
            findings.append(refusals.signature_required(layer, "require", "approval"))
        if layer.is_system and layer.is_exclusive:
            findings.append(refusals.signature_required(layer, "exclusive"))
        if layer.is_system and "threshold" in layer.document.data:
            findings.append(refusals.signature_required(layer, "threshold"))
    raise_on_errors(findings)


def check_takes_unsigned_sources(policy: Policy) -> None:
    """A project can ask for a git repository or a folder, so the user's own rules about signers hold here too."""
    findings = []
    for layer in policy.layers:
        if layer.requires_approval:
            findings.append(refusals.unsigned_source(layer, "require", "approval"))
        if layer.is_exclusive:
            findings.append(refusals.unsigned_source(layer, "exclusive"))
        if layer.threshold > 1:
            findings.append(refusals.unsigned_source(layer, "threshold"))
    raise_on_errors(findings)


def check_unsigned(release: Intact, policy: Policy, listing: Listing | None) -> None:
    """What is left of step 5 for a release that the user accepts without a signature."""
    digests = set() if release.digest is None else {release.digest}
    raise_on_errors(_broken_rules(release.contents.record, digests, policy, listing))


def check_signed_record(
    name: str, record: Record, signatures: Signatures, policy: Policy, listing: Listing
) -> SignedRecord:
    """What is left of steps 3 and 5 without the files."""
    publishers = _about_the_record(name, record.content, signatures.publishers)
    return _check_signed(record, signatures._replace(publishers=publishers), policy, listing)


def read_lock(reader: Reader, record: Record) -> tuple[bytes, Lock]:
    facts = record.facts
    try:
        content = reader.read_lock(facts.application.id, largest_lock(facts.lock.files))
        if digest_of(content) != facts.lock.digest:
            raise CheckFailed.of("lock-mismatch", "this is not the lock that the record names", path=LOCK_PATH)
        return content, parse_lock(content)
    except MemoryError:
        raise CheckFailed.of("limit-exceeded", "this is too large for the memory here", path=LOCK_PATH) from None


def _about_the_tarball(tarball: Tarball, attestations: Sequence[Attestation]) -> list[Attestation]:
    """Step 2."""
    about_it = [item for item in attestations if tarball.file.digest in item.statement.subjects]
    if not about_it:
        raise refusals.not_the_signed_file(tarball.name, tarball.file.size, attestations[0].statement)
    return about_it


def _about_the_record(name: str, record_bytes: bytes, attestations: Sequence[Attestation]) -> list[Attestation]:
    """Step 3, first part."""
    about_it = [item for item in attestations if item.statement.predicate == record_bytes]
    if not about_it:
        raise refusals.not_the_signed_record(name, record_bytes, attestations[0].statement)
    return about_it


def _check_content(reader: Reader, record_bytes: bytes, listing: Listing | None) -> Intact:
    """The rest of step 3, and step 4."""
    if listing is not None and listing.record_digest != digest_of(record_bytes):
        message = "the registry shows another record than the one inside"
        raise CheckFailed.of("record-mismatch", message, path=reader.name)
    record = parse_record(record_bytes)
    said = record.facts
    limits.FILES.check(said.lock.files, reader.name)
    lock_bytes, lock = read_lock(reader, record)
    limits.UNPACKED_BYTES.check(lock.total_size, reader.name)
    if said.lock != LockFacts(said.lock.digest, len(lock.files), lock.total_size):
        raise CheckFailed.of("record-mismatch", "its count or size of files is not the lock's", path=RECORD_PATH)
    raise_on_errors(check_paths(lock.files))
    tree = open_tree(lock, reader.read_file, reader.read_head)
    raise_on_errors(tree.check_links())

    warnings = raise_on_errors(reader.compare(lock, tree))

    manifest = load_manifest(tree)
    descriptor = load_descriptor(tree)
    true = Facts.from_json(facts_in_files(tree, lock, said.lock.digest, manifest, descriptor))
    raise_on_errors(_misstatements(said, true))
    digest = reader.file.digest if isinstance(reader, Tarball) else None
    return Intact(Contents(record, lock, lock_bytes, tree, manifest, descriptor), digest, tuple(warnings))


def _misstatements(said: Facts, true: Facts) -> Iterator[Finding]:
    """A signer cannot understate what a release asks for: each field of `Facts` must be what the files say."""
    true_members = _by_member(true)
    for member, value in _by_member(said).items():
        # As JSON, because Python takes `True` for `1`.
        if canonical(value) == canonical(true_members[member]):
            continue
        if member == "descriptor":
            yield error("descriptor-mismatch", "this is not the descriptor that the record names", path=DESCRIPTOR_PATH)
        else:
            yield error("record-mismatch", f'its "{member}" is not what {true.manifest.path} says', path=RECORD_PATH)


def _by_member(facts: Facts) -> JsonObject:
    members = facts._asdict()
    requests = members.pop("requests")
    return members | {member: requests.get(member) for member in REQUEST_MEMBERS}


def _check_signed(record: Record, signatures: Signatures, policy: Policy, listing: Listing | None) -> SignedRecord:
    """Step 5."""
    app_id = record.facts.application.id
    publishers = _each_party_once(signatures.publishers, app_id)
    findings: list[Finding] = []
    if publishers:
        findings += _unmet_thresholds(publishers, signatures.objections, policy)
    else:
        findings.append(refusals.out_of_scope(signatures.publishers[0].signer.entries[0], app_id))
    subjects = {subject for item in signatures.publishers for subject in item.statement.subjects}
    findings += _broken_rules(record, subjects, policy, listing)
    approvals, about_approvals = check_approvals(record, subjects, signatures, policy)
    warnings = raise_on_errors([*findings, *about_approvals])
    return SignedRecord(record, publishers, approvals, tuple(warnings))


def _each_party_once(attestations: Sequence[Attestation], app_id: str) -> tuple[Attestation, ...]:
    """Of those that may sign this application."""
    by_party = {}
    for item in attestations:
        signer = item.signer.for_application(app_id)
        if signer is not None:
            by_party[signer.party] = item._replace(signer=signer)
    return tuple(by_party.values())


def _unmet_thresholds(
    publishers: Sequence[Attestation], objections: Sequence[Finding], policy: Policy
) -> Iterator[Finding]:
    signers = [item.signer for item in publishers]
    for layer in policy.layers:
        if count_signers(signers) < layer.threshold:
            yield refusals.below_threshold(layer, [signer.name for signer in signers], objections)


def _broken_rules(record: Record, digests: set[str], policy: Policy, listing: Listing | None) -> Iterator[Finding]:
    """The rules of step 5 that do not depend on who signed."""
    application = record.facts.application
    if policy.application not in (None, application.id):
        yield refusals.other_application(str(policy.application), application.id)
    if listing is not None:
        digests = digests | {listing.manifest_digest}
    # The copies of a catalog under its old key and its new one say the same.
    yield from dict.fromkeys(finding for layer in policy.layers for finding in check_release(layer, record, digests))
    if listing is not None and listing.tag is not None and tag_misnames(listing.tag, application.version):
        yield refusals.moved_tag(listing.tag, application.version)
