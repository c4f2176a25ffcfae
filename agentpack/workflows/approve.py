"""`approve`: verify a release, lay out its review, and co-sign it where it lies."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from agentpack.bundle.facts import Pin
from agentpack.bundle.sinks import Spool
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.findings import Finding, error, warning
from agentpack.core.results import Release
from agentpack.core.tree import Tree
from agentpack.installer.gate import Review
from agentpack.packages.fetcher import Fetcher
from agentpack.packages.plugins import Plugin, walk_plugins
from agentpack.packages.reviews import compare_with_plugins
from agentpack.sources.opening import open_verified
from agentpack.sources.results import as_result
from agentpack.sources.signing import cosign
from agentpack.sources.source import RegistrySource, Source, TarballSource, find_source
from agentpack.trust.approvals import check_reviewer
from agentpack.trust.methods.interfaces import Signer
from agentpack.trust.policy import Policy
from agentpack.trust.verification import Verified


class Candidate(NamedTuple):
    """A verified release that waits for the reviewer's decision."""

    source: TarballSource | RegistrySource
    release: Verified
    # The release first, then each plugin that it pins anew, as the approval lets those pass too.
    reviews: list[Review]
    # Where no reviewer approved the release in `--since`: the same against nothing, as the approval vouches for it all.
    unreviewed: list[Review]
    policy: Policy
    context: Context

    def check(self, signer: Signer) -> list[Finding]:
        """Raises `CheckFailed` if this signer's approval could not count, so that nobody reviews in vain."""
        record = self.release.contents.record
        findings = raise_on_errors(check_reviewer(signer.party, record, self.release.attestations, self.policy))
        if self.unreviewed:
            message = "no reviewer in your policy approved the release in --since, so what it brought is unreviewed"
            hint = "name the last approved release, or leave --since out"
            findings.append(warning("baseline-unapproved", message, hint=hint))
        return findings

    def approve(self, signer: Signer) -> Release:
        findings = cosign(self.source, self.release, signer, self.context)
        result = as_result(self.source, self.release)
        return replace(result, findings=(*result.findings, *findings))


@contextmanager
def open_candidate(target: str, since: str | None, policy: Policy, context: Context) -> Iterator[Candidate]:
    policy = policy._replace(is_for_review=True)
    with ExitStack() as stack:
        source = stack.enter_context(find_source(target, context))
        if not isinstance(source, TarballSource | RegistrySource):
            raise UsageError.of(
                "usage", "a folder cannot be approved", path=target, hint="give a tarball or a reference"
            )
        release = _verified(source, policy, stack)
        name = release.contents.record.facts.application.id
        plugins = _plugins(name, release, policy, context, stack)
        earlier, earlier_plugins = None, []
        if since is not None:
            earlier = _baseline(since, policy._replace(application=name), context, stack)
            earlier_plugins = _plugins(name, earlier, Policy(), context, stack)
        by_name = {plugin.name: plugin.release for plugin in earlier_plugins}
        reviews = compare_with_plugins(name, earlier, release, by_name, plugins)
        unreviewed = []
        if earlier is not None and not earlier.approvals:
            unreviewed = compare_with_plugins(name, None, release, {}, plugins)
        yield Candidate(source, release, reviews, unreviewed, policy, context)


def _verified(source: Source, policy: Policy, stack: ExitStack) -> Verified:
    spool = Spool(stack.enter_context(TemporaryFile()), for_report=True)  # noqa: SIM115
    return stack.enter_context(open_verified(source, policy, spool))


def _baseline(since: str, policy: Policy, context: Context, stack: ExitStack) -> Verified:
    """Whatever the two share is left out of the review, so a baseline that anyone could have made would hide things."""
    try:
        return _verified(stack.enter_context(find_source(since, context)), policy, stack)
    except CheckFailed as refusal:
        hint = "name another release, or leave --since out to review everything"
        unfit = error("baseline-unverified", "--since must name a verified release of this application", hint=hint)
        raise CheckFailed(*refusal.findings, unfit) from None


def _plugins(name: str, release: Verified, policy: Policy, context: Context, stack: ExitStack) -> list[Plugin]:
    fetcher = Fetcher(Path(), context)

    def open_plugin(inner_name: str, pin: Pin, parent: Tree) -> Plugin | None:
        opening = fetcher.open_plugin(pin, policy, None, parent)
        if opening is None:
            return None
        return Plugin(inner_name, pin, stack.enter_context(opening), is_in_place=False)

    return list(walk_plugins(name, release, open_plugin))
