"""`agentpack inspect` and `agentpack diff`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.progress import running
from agentpack.core.findings import error

if TYPE_CHECKING:
    from agentpack.authority.snapshot import Snapshot

_FORMATS = ["text", "markdown", "html"]


@command("inspect")
@click.argument("target", type=click.Path())
@click.option("--format", "form", type=click.Choice([*_FORMATS, "cyclonedx"]), default="text", show_default=True)
@options.trust_options
@options.registry_options
def inspect(
    target: str, form: str, keys: tuple[str, ...], policy: Path | None, plain_http: bool, ca_file: Path | None
) -> Outcome:
    """Show what a release can do, and what it holds."""
    from agentpack.reports.abilities import shown_grants
    from agentpack.reports.inspection import inspection
    from agentpack.reports.render import RENDERERS
    from agentpack.reports.sbom import cyclonedx
    from agentpack.reports.viewing import view_for_inspection
    from agentpack.trust.policy import choose_policy

    trust = choose_policy(keys, policy)
    with running(plain_http, ca_file) as context, view_for_inspection(target, trust, context) as snapshot:
        document = (
            json.dumps(cyclonedx(snapshot), indent=2) if form == "cyclonedx" else RENDERERS[form](inspection(snapshot))
        )
        grants = None if snapshot.granted is None else [grant.to_json() for grant in shown_grants(snapshot)]
    data = (
        _summary(target, snapshot)
        | {"grants": grants, "record": snapshot.record.to_json()}
        | ({} if form == "text" else {"report": document})
    )
    return Outcome(data=data, document=document)


@command("diff")
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@click.option("--format", "form", type=click.Choice(_FORMATS), default="text", show_default=True)
@click.option(
    "--fail-on",
    type=click.Choice(["widened", "grants"]),
    help="Exit 1 if NEW may do more than OLD. With grants, code that runs only on request passes.",
)
@options.flag("--allow-new", "If OLD is a reference that does not exist, compare with nothing.")
@options.trust_options
@options.registry_options
def diff(
    old: str,
    new: str,
    form: str,
    fail_on: str | None,
    allow_new: bool,
    keys: tuple[str, ...],
    policy: Path | None,
    plain_http: bool,
    ca_file: Path | None,
) -> Outcome:
    """Show what changed between two releases, authority first.

    Each side is a tarball, an unpacked folder, a project folder or a reference.
    """
    from agentpack.authority.diff import compare
    from agentpack.reports.comparison import comparison
    from agentpack.reports.patches import make_patches, with_patches
    from agentpack.reports.render import RENDERERS
    from agentpack.reports.viewing import view_both
    from agentpack.trust.policy import choose_policy

    trust = choose_policy(keys, policy)
    with (
        running(plain_http, ca_file) as context,
        view_both(old, new, trust, context, allow_new=allow_new) as (before, after),
    ):
        result = compare(before, after)
        patches = make_patches(before, after, result)
        document = RENDERERS[form](comparison(before, after, result, patches))
    findings = list(result.findings)
    if (fail_on == "widened" and result.widened) or (fail_on == "grants" and result.widened_grants):
        findings.append(error("authority-widened", "the new release may do more than the old one"))
    data = {
        "widened": result.widened,
        "widenedGrants": result.widened_grants,
        "old": _side(old, before),
        "new": _side(new, after),
        "changes": [asdict(change) for change in result.changes],
        "patches": with_patches(result, patches).patches,
    }
    return Outcome(data=data | ({} if form == "text" else {"report": document}), findings=findings, document=document)


def _side(target: str, snapshot: "Snapshot") -> dict[str, Any]:
    side = _summary(target, snapshot) | {"application": snapshot.record.to_json()["application"]}
    if snapshot.is_nothing:
        return dict.fromkeys([*side, "reference"])
    return side


def _summary(target: str, snapshot: "Snapshot") -> dict[str, Any]:
    verdict = snapshot.verdict
    return {
        "verified": verdict.verified,
        "reason": verdict.reason or None,
        "signers": [asdict(signer) for signer in verdict.signers],
        "bundle": target if snapshot.reference is None and Path(target).is_file() else None,
        "digest": snapshot.digest,
        "contentDigest": snapshot.record.facts.lock.digest,
    } | ({"reference": snapshot.reference} if snapshot.reference else {})
