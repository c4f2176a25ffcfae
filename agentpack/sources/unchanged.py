"""Whether a release is published already, so that it need not be signed or pushed again."""

from agentpack.bundle.record import parse_record
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, StorageError
from agentpack.core.results import Release
from agentpack.registry import signatures
from agentpack.registry.connect import open_store
from agentpack.registry.published import Published, look_up
from agentpack.registry.reference import Reference
from agentpack.registry.store import Withheld
from agentpack.registry.upload import tag_to_write
from agentpack.sources.source import listing_of
from agentpack.trust.methods.interfaces import Verifier
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Trusted
from agentpack.trust.verification import check_signatures, check_signed_record


def find_unchanged(
    destination: Reference, version: str, content_digest: str, signer: Verifier, context: Context
) -> Release | None:
    """The release under the tag that a push would write, if it is this version and content, whole and `signer`'s.

    No layer is downloaded, so the result names no signers: it is not "verified". Nothing is written.
    """
    tag = tag_to_write(destination, version)
    wanted = destination
    if tag is not None:
        wanted = destination._replace(tag=tag, digest=None)
    try:
        published = published_at(wanted, context)
        if published is None or destination.digest not in (None, published.digest):
            return None
        return _if_unchanged(published, version, content_digest, signer)
    except (CheckFailed, Withheld):
        # What lies there is damaged, unsigned or someone else's. The push will mend it or refuse.
        return None


def published_at(reference: Reference, context: Context) -> Published | None:
    """As a publisher sees it."""
    try:
        # With the right to push, as some registries deny a reader rather than say that a repository is missing.
        # A layout that is opened for writing would be created.
        return look_up(open_store(reference, context, writing=reference.host is not None))
    except StorageError as failure:
        if failure.findings[0].code == "not-found":
            return None
        raise


def _if_unchanged(published: Published, version: str, content_digest: str, signer: Verifier) -> Release | None:
    record = parse_record(published.read_record())
    if record.facts.application.version != version or record.facts.lock.digest != content_digest:
        return None
    name, listing = str(published.reference), listing_of(published)
    policy = Policy(only=(Trusted("the signer", signer),))
    found = check_signatures(signatures.fetch(published.store, published.digest), policy, name, listing)
    signed = check_signed_record(name, record, found, policy, listing)
    if not all(published.store.has_blob(layer.digest) for layer in published.layers):
        return None
    tarball_digest = signed.attestations[0].statement.subjects[0]
    return Release(record=record.to_json(), digest=tarball_digest, reference=published.pinned, transferred=0)
