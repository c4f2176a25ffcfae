"""Keeps the copies of the followed catalogs up to date. Whatever is served, a copy only moves forward."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from agentpack.catalog.contents import Entry
from agentpack.core.atomic import folder_lock, sweep_leftovers
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, CheckFailed, disk_errors
from agentpack.core.findings import Finding, error, warning
from agentpack.registry.reference import parse_reference
from agentpack.trust.catalog_copies import Copy, copy_path, joined, read_copy, revoking, write_copy
from agentpack.trust.policy import Policy, user_policy_path
from agentpack.trust.policy_file import Followed

Refresh = Literal["now", "hourly", "never"]
_HOUR = 3600  # seconds


@dataclass(frozen=True)
class Catalogs:
    """The catalogs that a policy follows, as far as they could be had."""

    # With all their revocations.
    policy: Policy
    # The system's first.
    copies: tuple[Copy, ...] = ()
    # Why a copy was not refreshed.
    warnings: tuple[Finding, ...] = ()
    # An error for each that has expired or was never fetched. Nothing new may be installed then.
    lapses: tuple[Finding, ...] = ()

    @property
    def notes(self) -> tuple[Finding, ...]:
        """For a command that goes on."""
        return *self.warnings, *(replace(lapse, severity="warning") for lapse in self.lapses)

    def entries(self) -> dict[str, Entry]:
        """By name. The first catalog that has a name decides what it means."""
        return {data["name"]: Entry.from_json(data) for copy in reversed(self.copies) for data in copy.packages}


def consult(policy: Policy, context: Context, refresh: Refresh) -> Catalogs:
    copies: list[Copy] = []
    warnings: list[Finding] = []
    lapses: list[Finding] = []
    for followed in policy.catalogs:
        path = copy_path(user_policy_path().parent, followed)
        copy = read_copy(path)
        if refresh == "now" or (refresh == "hourly" and not _is_recent(path)):
            try:
                with disk_errors():
                    # If it cannot be kept, it still counts for this run.
                    copy = _newest(followed, copy, policy, context)
                    copy = _keep(path, copy)
            except AgentpackError as failure:
                warnings += _not_refreshed(followed, failure.findings)
        if copy is not None:
            copies.append(copy)
            policy = policy.with_layer(revoking(path, copy.revoked))
        lapses += _check_current(followed, copy)
    return Catalogs(policy, tuple(copies), tuple(warnings), tuple(lapses))


def _is_recent(path: Path) -> bool:
    """A copy's modification time is when it was last found to be the newest."""
    with suppress(FileNotFoundError):
        return 0 <= time.time() - path.stat().st_mtime < _HOUR
    return False


def _newest(followed: Followed, kept: Copy | None, policy: Policy, context: Context) -> Copy:
    # `search` has to start quickly, so the network's code and the verifier are each loaded only when they are needed.
    from agentpack.registry.connect import open_store
    from agentpack.registry.published import look_up

    reference = parse_reference(followed.source)
    if reference.host is None:
        reference = reference._replace(repository=str(Path(followed.file).parent / reference.repository))
    published = look_up(open_store(reference, context))
    if kept is not None and kept.digest == published.digest:
        return kept

    from agentpack.catalog.opening import open_catalog

    number, catalog = open_catalog(published, followed.signer, policy.layers, context)
    packages = [entry.to_json() for entry in catalog.entries]
    served = Copy(number, published.digest, catalog.expires, catalog.revoked, packages)
    if kept is not None and served.number <= kept.number:
        message = f"it serves number {served.number}, but number {kept.number} was seen before"
        raise CheckFailed.of("catalog-older", message, hint="tell whoever runs the registry")
    return _later(kept, served)


def _later(kept: Copy | None, other: Copy) -> Copy:
    """With the revocations of both."""
    if kept is None:
        return other
    later = other if other.number > kept.number else kept
    return replace(later, revoked=joined(kept.revoked, other.revoked))


def _keep(path: Path, copy: Copy) -> Copy:
    path.parent.mkdir(parents=True, exist_ok=True)
    with folder_lock(path.parent):
        sweep_leftovers(path.parent)
        # Another run may have kept one during the download.
        kept = read_copy(path)
        later = _later(kept, copy)
        if later == kept:
            path.touch()
        else:
            write_copy(path, later)
    return later


def _not_refreshed(followed: Followed, findings: Sequence[Finding]) -> Iterator[Finding]:
    for finding in findings:
        message = f"the catalog was not refreshed: {finding.message}"
        # The usual advice for a stranger's signature is to trust it, which is no way to follow a catalog.
        hint = "tell whoever publishes the catalog" if finding.code in ("untrusted-key", "unsigned") else finding.hint
        yield warning(finding.code, message, path=followed.source, hint=hint)


def _check_current(followed: Followed, copy: Copy | None) -> Iterator[Finding]:
    if copy is None:
        message = "this catalog has never been fetched, so its revocations are unknown"
        yield error("catalog-missing", message, path=followed.source, hint="run `agentpack search` when it is in reach")
    elif copy.expires <= datetime.now(UTC):
        message = f"this catalog expired on {copy.expires:%Y-%m-%d}, so it may lack revocations"
        yield error("catalog-expired", message, path=followed.source, hint="ask its publisher to publish it again")
