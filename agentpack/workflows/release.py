"""`release`: build, sign and push."""

from dataclasses import replace
from pathlib import Path

from agentpack.builder.pipeline import BuildOptions, build_project
from agentpack.core.context import Context
from agentpack.core.results import Release
from agentpack.registry.reference import Reference
from agentpack.sources.local_bundle import open_bundle
from agentpack.trust.keys import PrivateKey
from agentpack.workflows.push import push_bundle
from agentpack.workflows.sign import sign_bundle


def release(
    project: Path,
    destination: Reference,
    key: PrivateKey,
    options: BuildOptions,
    context: Context,
    *,
    allow_unevaluated: bool,
    force: bool,
) -> Release:
    built = build_project(project, options, context)
    assert built.bundle is not None
    bundle = open_bundle(built.bundle, context)
    signed = sign_bundle(bundle, key, allow_unevaluated)
    pushed = push_bundle(bundle, destination, context, force=force)
    findings = (*built.findings, *signed.findings, *pushed.findings)
    # The earlier build's signatures are gone, but this has just signed the new one.
    return replace(pushed, findings=tuple(finding for finding in findings if finding.code != "signatures-removed"))
