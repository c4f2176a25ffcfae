"""`agentpack approve`."""

from pathlib import Path
from typing import Unpack

import click

from agentpack.cli import options
from agentpack.cli.consent import ask
from agentpack.cli.frame import Outcome, command
from agentpack.cli.installations import diffs_json
from agentpack.cli.outcomes import release_outcome
from agentpack.cli.signers import SignerFlags, open_signer, signer_line, signer_options
from agentpack.cli.streams import can_show_and_ask
from agentpack.core.context import Context
from agentpack.core.findings import error
from agentpack.core.jsondata import JsonObject
from agentpack.core.text import visible
from agentpack.reports.comparison import Comparison
from agentpack.reports.render import RENDERERS
from agentpack.reports.report import inert
from agentpack.trust.policy import choose_policy
from agentpack.workflows.approve import Candidate, open_candidate


@command("approve")
@click.argument("target", type=click.Path())
@click.option("--since", metavar="OLD", type=click.Path(), help="Review only what changed since this release.")
@signer_options
@options.policy_option
@options.registry_options
def approve_command(
    target: str,
    since: str | None,
    policy: Path | None,
    plain_http: bool,
    ca_file: Path | None,
    **signer_flags: Unpack[SignerFlags],
) -> Outcome:
    """Review a release and co-sign it, so that it passes the gate.

    TARGET is a tarball or a reference.
    """

    # With no progress bar, as one would run through the question.
    context = Context(plain_http=plain_http, ca_file=ca_file)
    trust = choose_policy((), policy)
    signer = open_signer(**signer_flags)
    with open_candidate(target, since, trust, context) as candidate:
        advice = candidate.check(signer)
        review, summary, data = _review(candidate)
        is_asked = not signer_flags["yes"] and can_show_and_ask()
        shown = [] if is_asked else [review]
        if not signer_flags["yes"] and not (is_asked and _confirm(summary, review, candidate)):
            hint = None if is_asked else "read the review, then pass --yes"
            refusal = error("approval-declined", "the release was not approved", hint=hint)
            return Outcome(data=data, findings=[*advice, refusal], document="".join(shown) or None)
        outcome = release_outcome(candidate.approve(signer), "approved", signer_line(signer))
    document = "\n".join([*shown, *map(visible, outcome.lines)])
    return outcome._replace(data=outcome.data | data, findings=[*advice, *outcome.findings], document=document)


def _review(candidate: Candidate) -> tuple[str, list[str], JsonObject]:
    """As text for a terminal, whole and in short, and as members of the JSON result."""
    texts, diffs = [], {}
    ending: list[str] = []
    for review in candidate.reviews:
        compared = Comparison.of(review.old, review.new, review.diff)
        texts.append(RENDERERS["text"](compared.report()))
        diffs[review.name] = compared.diff
        # The patches can run to thousands of lines, so what matters most stands again beside the question.
        ending += review.lines
        for patch in compared.patches:
            if patch.is_widened and not patch.is_whole:
                ending.append(inert(f"Not shown in full: {patch.path} ({'; '.join(patch.notes)})"))
    if candidate.unreviewed:
        ending += ["", "NOBODY APPROVED THE RELEASE IN --since, so your approval also vouches for all of this:"]
        ending += [line for review in candidate.unreviewed for line in review.lines]
    return "\n\n".join([*texts, "\n".join(ending)]), ending, {"diffs": diffs_json(diffs)}


def _confirm(summary: list[str], review: str, candidate: Candidate) -> bool:
    return ask(f"Approve {candidate.release.contents.record.facts.application}?", summary, lambda: review)
