"""What "verified" means. The checks that stand behind that word are made from this module, in this order.

1. A trusted key's signature holds over the envelope's exact bytes, and the payload and predicate types are ours.
2. The tarball's digest is a subject of that signature. Nothing is decompressed before this, and what is read
   next is what was hashed.
3. The record inside equals the signed predicate. Lock, manifest and descriptor match its digests, and its
   identity and authority are the manifest's.
4. The entries are exactly the lock's: none added, missing, repeated, retyped or changed, and nothing after the end.
5. The policy holds, and a tag that is a version is the record's version.

The ceilings on grants need the frameworks, so `sources/opening.py` applies that part of step 5, last.
A tarball is read once, so the part of step 3 that needs the manifest's text follows step 4.
Trust comes only from the `Policy` argument, never from the thing being checked.
"""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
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
from agentpack.core.errors import AgentpackError, CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import JsonObject, canonical
from agentpack.core.paths import check_paths
from agentpack.core.results import Signer
from agentpack.core.versions import tag_misnames
from agentpack.manifests.descriptor import load_descriptor
from agentpack.manifests.formats import load_manifest
from agentpack.manifests.model import REQUEST_MEMBERS
from agentpack.trust import refusals
from agentpack.trust.ceilings import check_release
from agentpack.trust.envelope import Statement, parse_envelope
from agentpack.trust.policy import Policy, TrustedKey

Reader = Tarball | Folder


class Attestation(NamedTuple):
    """What a key in the policy has signed."""

    signer: TrustedKey
    statement: Statement
    line: bytes


class Listing(NamedTuple):
    """How a registry lists a release."""

    manifest_digest: str
    record_digest: str
    tag: str | None


@dataclass(frozen=True)
class Intact:
    """The files, the lock and the record's facts agree. Anyone could have made them."""

    contents: Contents
    # The tarball's. For a folder it is known only from a signature.
    digest: str | None
    warnings: tuple[Finding, ...]


@dataclass(frozen=True)
class Verified(Intact):
    """All five steps have passed. Only `check_verified` makes one."""

    # One for each distinct key that counts, so never none.
    attestations: tuple[Attestation, ...]
    # What a copy keeps: the lines of `attestations`, then other signers' lines, which nothing has checked.
    signatures: tuple[bytes, ...] = ()

    @property
    def signers(self) -> tuple[Signer, ...]:
        return signers_of(self.attestations)


class SignedRecord(NamedTuple):
    """A record that trusted keys signed and the policy accepts. No file was read, so its facts are unchecked."""

    record: Record
    attestations: tuple[Attestation, ...]


def signers_of(attestations: Iterable[Attestation]) -> tuple[Signer, ...]:
    return tuple(Signer(item.signer.name, item.signer.key.fingerprint) for item in attestations)


def check_signatures(lines: Iterable[bytes], policy: Policy, name: str, listing: Listing | None) -> list[Attestation]:
    """Step 1. In a registry it also settles that the manifest is a subject, before any layer is downloaded."""
    attestations: dict[tuple[str, bytes], Attestation] = {}
    damage: list[str] = []
    strangers = 0
    for line in _until_failure(lines, attestations):
        try:
            envelope = parse_envelope(line)
            signer = next((trusted for trusted in policy.keys if envelope.is_signed_by(trusted.key)), None)
            if signer is not None:
                attestations[signer.name, envelope.payload] = Attestation(signer, envelope.statement(), line)
            elif any(envelope.hint == trusted.key.hint for trusted in policy.keys):
                damage.append("it names a trusted key, but does not hold")
            else:
                strangers += 1
        except ValueError as cause:
            damage.append(str(cause))

    if not attestations and not damage and not strangers:
        raise refusals.unsigned(name, policy)
    if not attestations:
        raise refusals.no_good_signature(name, policy, damage, strangers)
    unrevoked = [item for item in attestations.values() if not policy.is_revoked(item.signer.key)]
    if not unrevoked:
        raise refusals.revoked(policy, [item.signer for item in attestations.values()])
    if listing is None:
        return unrevoked
    about_it = [item for item in unrevoked if listing.manifest_digest in item.statement.subjects]
    if not about_it:
        raise refusals.other_release(name, unrevoked[0].statement)
    return about_it


def check_verified(
    reader: Reader, attestations: Sequence[Attestation], policy: Policy, listing: Listing | None
) -> Verified:
    """Steps 2 to 5, on what `check_signatures` returned."""
    if isinstance(reader, Tarball):
        attestations = _about_the_tarball(reader, attestations)
    record_bytes = reader.read_record()
    attestations = _about_the_record(reader.name, record_bytes, attestations)
    intact = _check_content(reader, record_bytes, listing)
    signers = _check_signed(intact.contents.record, attestations, policy, listing)
    digest = intact.digest or attestations[0].statement.subjects[0]
    return Verified(intact.contents, digest, intact.warnings, signers)


def check_intact(reader: Reader, listing: Listing | None) -> Intact:
    """What is left of steps 3 and 4 without a signature."""
    return _check_content(reader, reader.read_record(), listing)


def check_unsigned(release: Intact, policy: Policy, listing: Listing | None) -> None:
    """What is left of step 5 for a release that the user accepts without a signature."""
    digests = set() if release.digest is None else {release.digest}
    raise_on_errors(_broken_rules(release.contents.record, digests, policy, listing))


def check_signed_record(
    name: str, record: Record, attestations: Sequence[Attestation], policy: Policy, listing: Listing
) -> SignedRecord:
    """What is left of steps 3 and 5 without the files."""
    attestations = _about_the_record(name, record.content, attestations)
    return SignedRecord(record, _check_signed(record, attestations, policy, listing))


def read_lock(reader: Reader, record: Record) -> tuple[bytes, Lock]:
    facts = record.facts
    try:
        content = reader.read_lock(facts.application.id, largest_lock(facts.lock.files))
        if digest_of(content) != facts.lock.digest:
            raise CheckFailed.of("lock-mismatch", "this is not the lock that the record names", path=LOCK_PATH)
        return content, parse_lock(content)
    except MemoryError:
        raise CheckFailed.of("limit-exceeded", "this is too large for the memory here", path=LOCK_PATH) from None


def _until_failure(lines: Iterable[bytes], found: Sized) -> Iterator[bytes]:
    """A referrer that cannot be fetched must not block a good signature, nor pass for an absent one."""
    try:
        yield from lines
    except AgentpackError:
        if not found:
            raise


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


def _check_signed(
    record: Record, attestations: Sequence[Attestation], policy: Policy, listing: Listing | None
) -> tuple[Attestation, ...]:
    """Step 5. Returns one attestation for each distinct key that may sign this application."""
    app_id = record.facts.application.id
    signers = {item.signer.key.fingerprint: item for item in attestations if item.signer.may_sign(app_id)}
    findings = []
    if not signers:
        findings.append(refusals.out_of_scope(policy, attestations[0].signer, app_id))
    elif len(signers) < policy.threshold:
        findings.append(refusals.below_threshold(policy, [item.signer for item in signers.values()]))
    subjects = {subject for item in attestations for subject in item.statement.subjects}
    findings += _broken_rules(record, subjects, policy, listing)
    raise_on_errors(findings)
    return tuple(signers.values())


def _broken_rules(record: Record, digests: set[str], policy: Policy, listing: Listing | None) -> Iterator[Finding]:
    """The rules of step 5 that do not depend on who signed."""
    application = record.facts.application
    if policy.application not in (None, application.id):
        yield refusals.other_application(str(policy.application), application.id)
    if listing is not None:
        digests = digests | {listing.manifest_digest}
    yield from check_release(policy, record, digests)
    if listing is not None and listing.tag is not None and tag_misnames(listing.tag, application.version):
        yield refusals.moved_tag(listing.tag, application.version)
