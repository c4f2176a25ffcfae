"""What "verified" means. Every check that stands behind that word is made from this module, in this order.

1. A trusted key's signature holds over the envelope's exact bytes, and the payload and predicate types are ours.
2. The tarball's digest is a subject of that signature. Nothing is decompressed before this, and what is read
   next is what was hashed.
3. The record inside equals the signed predicate. Lock, manifest and descriptor match its digests, and its
   identity and authority are the manifest's.
4. The entries are exactly the lock's: none added, missing, repeated, retyped or changed, and nothing after the end.
5. The policy holds, and a tag that is a version is the record's version.

A tarball is read once, so the part of step 3 that needs the manifest's text follows step 4.
Trust comes only from the `Policy` argument, never from the thing being checked.
"""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass

from agentpack.bundle.contents import Contents, open_tree
from agentpack.bundle.folder import Folder
from agentpack.bundle.lock import Lock, largest_lock, parse_lock
from agentpack.bundle.reader import Tarball
from agentpack.bundle.record import facts_from_files, lock_facts, parse_record, suite_entry
from agentpack.core import limits
from agentpack.core.about import DESCRIPTOR_PATH, LOCK_PATH, RECORD_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import AgentpackError, CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, error
from agentpack.core.jsondata import JsonObject, canonical, dig, pick
from agentpack.core.paths import check_paths
from agentpack.core.versions import tag_misnames
from agentpack.manifests.descriptor import load_descriptor
from agentpack.manifests.formats import load_manifest
from agentpack.manifests.model import REQUEST_MEMBERS, Manifest
from agentpack.trust import refusals
from agentpack.trust.ceilings import check_release
from agentpack.trust.envelope import Statement, parse_envelope
from agentpack.trust.policy import Policy, TrustedKey

# The members that this version knows. A reader ignores the others.
_IDENTITY = ("id", "name", "version", "description", "publisher", "license", "homepage", "repository")
_PIN = ("name", "source", "version", "revision", "digest", "activate")


@dataclass(frozen=True)
class Attestation:
    """What a key in the policy has signed."""

    signer: TrustedKey
    statement: Statement
    line: bytes


@dataclass(frozen=True)
class Listing:
    """How a registry lists a release."""

    manifest_digest: str
    record_digest: str
    tag: str | None


@dataclass(frozen=True)
class Checked:
    contents: Contents
    # The tarball's. For a folder it is known only from a signature.
    digest: str | None
    # Empty only where the absence of signatures was allowed.
    attestations: tuple[Attestation, ...]
    warnings: tuple[Finding, ...]


def check_signatures(
    lines: Iterable[bytes], policy: Policy, name: str, *, allow_unsigned: bool = False, listing: Listing | None = None
) -> list[Attestation]:
    """Step 1. In a registry it also settles that the manifest is a subject, before any layer is downloaded."""
    attestations: dict[tuple[str, bytes], Attestation] = {}
    damage, strangers = [], 0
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

    if not attestations:
        if allow_unsigned and not damage and not strangers:
            return []
        raise refusals.no_good_signature(name, policy, damage, strangers)
    held = [item for item in attestations.values() if not policy.is_revoked(item.signer.key)]
    if not held:
        raise refusals.revoked(policy, [item.signer for item in attestations.values()])
    about_it = [item for item in held if listing is None or listing.manifest_digest in item.statement.subjects]
    if not about_it:
        raise refusals.other_release(name, held[0].statement)
    return about_it


def _until_failure(lines: Iterable[bytes], found: Sized) -> Iterator[bytes]:
    """A referrer that cannot be fetched must not block a good signature, nor pass for an absent one."""
    try:
        yield from lines
    except AgentpackError:
        if not found:
            raise


def check_content(
    source: Tarball | Folder, attestations: Sequence[Attestation], policy: Policy, listing: Listing | None = None
) -> Checked:
    """Steps 2 to 5, on what `check_signatures` returned. With no attestation, the content only has to be sound."""
    if isinstance(source, Tarball):
        attestations = _about_the_tarball(source, attestations)

    record_bytes = source.read_record()
    attestations = about_the_record(source.name, record_bytes, attestations, listing)
    contents, warnings = _check_files(source, record_bytes)

    signed_digest = attestations[0].statement.subjects[0] if attestations else None
    digest = source.file.digest if isinstance(source, Tarball) else signed_digest
    signers = check_policy(contents.record, attestations, policy, listing, digest)
    return Checked(contents, digest, signers, tuple(warnings))


def _about_the_tarball(tarball: Tarball, attestations: Sequence[Attestation]) -> list[Attestation]:
    """Step 2."""
    about_it = [item for item in attestations if tarball.file.digest in item.statement.subjects]
    if attestations and not about_it:
        raise refusals.not_the_signed_file(tarball.name, tarball.file.size, attestations[0].statement)
    return about_it


def about_the_record(
    name: str, record_bytes: bytes, attestations: Sequence[Attestation], listing: Listing | None
) -> list[Attestation]:
    """Step 3, first part."""
    about_it = [item for item in attestations if item.statement.predicate == record_bytes]
    if attestations and not about_it:
        raise refusals.not_the_signed_record(name, record_bytes, attestations[0].statement)
    if listing and listing.record_digest != digest_of(record_bytes):
        raise CheckFailed.of("record-mismatch", "the registry shows another record than the one inside", path=name)
    return about_it


def _check_files(source: Tarball | Folder, record_bytes: bytes) -> tuple[Contents, list[Finding]]:
    """The rest of step 3, and step 4."""
    record = parse_record(record_bytes)
    limits.FILES.check(record["lock"]["files"], source.name)
    lock_bytes, lock = read_lock(source, record)
    limits.UNPACKED_BYTES.check(lock.total_size, source.name)
    if pick(record["lock"], "digest", "files", "size") != lock_facts(lock, record["lock"]["digest"]):
        raise CheckFailed.of("record-mismatch", "its count or size of files is not the lock's", path=RECORD_PATH)
    raise_on_errors(check_paths(lock.files))
    tree = open_tree(lock, source.read_file)
    raise_on_errors(tree.check_links())

    warnings = raise_on_errors(source.compare(lock, tree))

    manifest, descriptor = load_manifest(tree), load_descriptor(tree)
    raise_on_errors(_misstatements(record, facts_from_files(tree, lock, manifest, descriptor), manifest))
    return Contents(record, record_bytes, lock, lock_bytes, tree, manifest, descriptor), warnings


def read_lock(source: Tarball | Folder, record: JsonObject) -> tuple[bytes, Lock]:
    try:
        content = source.read_lock(record["application"]["id"], largest_lock(record["lock"]["files"]))
        if digest_of(content) != record["lock"]["digest"]:
            raise CheckFailed.of("lock-mismatch", "this is not the lock that the record names", path=LOCK_PATH)
        return content, parse_lock(content)
    except MemoryError:
        raise CheckFailed.of("limit-exceeded", "this is too large for the memory here", path=LOCK_PATH) from None


def _misstatements(record: JsonObject, facts: JsonObject, manifest: Manifest) -> Iterable[Finding]:
    """A signer cannot understate what a release asks for: the record must say what the files say."""
    if _known_part(record["descriptor"], facts["descriptor"]) != facts["descriptor"]:
        yield error("descriptor-mismatch", "this is not the descriptor that the record names", path=DESCRIPTOR_PATH)
    suites = [pick(suite, "path", "kind", "required") for suite in record["evaluations"]]
    pairs = {
        "manifest": (_known_part(record["manifest"], facts["manifest"]), facts["manifest"]),
        "application": (pick(record["application"], *_IDENTITY), pick(facts["application"], *_IDENTITY)),
        "framework": (pick(record.get("framework"), "name", "version"), facts.get("framework", {})),
        "plugins": (
            [pick(item, *_PIN) for item in record["dependencies"]["plugins"]],
            dig(facts, "dependencies", "plugins"),
        ),
        "evaluations": (
            suites,
            [pick(suite_entry(suite), "path", "kind", "required") for suite in manifest.evaluations],
        ),
        **{member: (record.get(member), facts.get(member)) for member in REQUEST_MEMBERS},
    }
    for member, (said, true) in pairs.items():
        if canonical(said) != canonical(true):
            yield error("record-mismatch", f'its "{member}" is not what {manifest.path} says', path=RECORD_PATH)


def _known_part(said: JsonObject | None, true: JsonObject | None) -> JsonObject | None:
    return pick(said, *true) if said and true else said


def check_policy(
    record: JsonObject,
    attestations: Sequence[Attestation],
    policy: Policy,
    listing: Listing | None,
    digest: str | None = None,
) -> tuple[Attestation, ...]:
    """Step 5. Returns one attestation for each distinct key that may sign this application."""
    application = record["application"]
    signers = {item.signer.key.fingerprint: item for item in attestations if item.signer.may_sign(application["id"])}
    findings = []
    if attestations and not signers:
        findings.append(refusals.out_of_scope(policy, attestations[0].signer, application["id"]))
    elif attestations and len(signers) < policy.threshold:
        findings.append(refusals.below_threshold(policy, [item.signer for item in signers.values()]))
    names = {subject for item in attestations for subject in item.statement.subjects}
    names.update(filter(None, (digest, listing.manifest_digest if listing else None, record["lock"]["digest"])))
    findings += check_release(policy, record, names)
    if listing and listing.tag and tag_misnames(listing.tag, application["version"]):
        findings.append(refusals.moved_tag(listing.tag, application["version"]))
    raise_on_errors(findings)
    return tuple(signers.values())
