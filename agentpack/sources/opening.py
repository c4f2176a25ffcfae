"""The ways to open a source. The release's files can be read until the block ends.

`sink` takes a tarball's files as they pass. Without one, only the manifest and the descriptor are sure to be kept.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from agentpack.authority.ceilings import check_grants
from agentpack.bundle.sinks import Sink, Spool
from agentpack.core import limits
from agentpack.core.errors import raise_on_errors
from agentpack.sources.source import Source
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import UpgradeLevel
from agentpack.trust.refusals import Unsigned
from agentpack.trust.signature_file import lines_about
from agentpack.trust.verification import (
    Intact,
    Reader,
    Verified,
    check_intact,
    check_may_be_unsigned,
    check_signatures,
    check_unsigned,
    check_verified,
)


@contextmanager
def open_verified(source: Source, policy: Policy, sink: Sink | None = None) -> Iterator[Verified]:
    """Raises `CheckFailed` unless this is exactly what trusted keys signed, and the policy's rules hold."""
    seen: list[bytes] = []
    signatures = check_signatures(_noting(source.signatures(), seen), policy, source.name, source.listing)
    with _reader(source, sink, keep_files=policy.limits_grants) as reader:
        verified = check_verified(reader, signatures, policy, source.listing)
        _check_grants(verified, policy)
        trusted = [attestation.line for attestation in (*verified.attestations, *verified.approvals)]
        yield replace(verified, signatures=merge_signatures(trusted, seen, verified))


@contextmanager
def open_intact(source: Source, sink: Sink | None = None) -> Iterator[Intact]:
    """Raises `CheckFailed` unless the content agrees with itself. It looks at no signature and no policy."""
    with _reader(source, sink, keep_files=False) as reader:
        yield check_intact(reader, source.listing)


@contextmanager
def open_accepted(
    source: Source, policy: Policy, sink: Sink | None = None, *, allow_unsigned: bool
) -> Iterator[Intact]:
    """`Verified`; or, if that is allowed and there is no signature at all, `Intact` and within the policy's rules."""
    with ExitStack() as stack:
        release: Intact
        try:
            release = stack.enter_context(open_verified(source, policy, sink))
        except Unsigned:
            if not allow_unsigned:
                raise
            check_may_be_unsigned(policy)
            release = stack.enter_context(open_unsigned(source, policy, sink))
        yield release


@contextmanager
def open_unsigned(source: Source, policy: Policy, sink: Sink | None = None) -> Iterator[Intact]:
    """`Intact` and within the policy's rules. It looks at no signature, so something else must vouch for it."""
    with _reader(source, sink, keep_files=policy.limits_grants) as reader:
        release = check_intact(reader, source.listing)
        check_unsigned(release, policy, source.listing)
        _check_grants(release, policy)
        yield release


def signatures_of(release: Intact) -> tuple[bytes, ...]:
    """The lines that a copy of this release keeps."""
    return release.signatures


def upgrade_level(release: Intact) -> UpgradeLevel:
    """The strictest level among the signers that count, so a lenient co-signer never loosens a strict one."""
    if isinstance(release, Verified) and all(item.signer.upgrades == "grants" for item in release.attestations):
        return "grants"
    return "widened"


def approver_names(release: Intact) -> tuple[str, ...]:
    """If there is one, the release passes the gate."""
    if not isinstance(release, Verified):
        return ()
    return tuple(dict.fromkeys(approver.name for approver in release.approvers))


def merge_signatures(kept: Sequence[bytes], others: Sequence[bytes], release: Intact) -> tuple[bytes, ...]:
    """`kept`, then as many of the `others` that are about this release as fit."""
    new = (line for line in others if line not in kept)
    merged = dict.fromkeys([*kept, *lines_about(new, str(release.digest))])
    return tuple(merged)[: limits.SIGNATURES.value]


def _check_grants(release: Intact, policy: Policy) -> None:
    if not policy.limits_grants:
        return
    # Imported here, so that no framework's code takes part in a verification that does not need it.

    raise_on_errors(check_grants(policy, release.contents))


@contextmanager
def _reader(source: Source, sink: Sink | None, *, keep_files: bool) -> Iterator[Reader]:
    with ExitStack() as stack:
        if sink is None:
            sink = Spool(stack.enter_context(tempfile.TemporaryFile()), for_report=keep_files)
        yield stack.enter_context(source.reader(sink))


def _noting(lines: Iterable[bytes], seen: list[bytes]) -> Iterator[bytes]:
    """Passes every line on, and keeps those that fit: anyone who can push can add lines without end."""
    room = limits.SIGNATURE_BYTES.value // 2
    for line in lines:
        if len(line) < room:
            room -= len(line)
            seen.append(line)
        yield line
