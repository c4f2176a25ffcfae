"""`agentpack validate`."""

from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.progress import running
from agentpack.core.text import counted


@command("validate")
@click.argument("path", type=options.EXISTING_PATH, default=".")
@flag("--strict", "Treat warnings as errors.")
@click.option(
    "--level", type=click.Choice([f"L{n}" for n in range(6)]), help="Fail unless the evidence reaches this stage."
)
@click.option("--version", "format_version", metavar="VERSION", help="For APP.md: the version to check against.")
@flag("--run-evals", "Run the evaluation suites. This runs the project's code.")
def validate(path: Path, strict: bool, level: str | None, format_version: str | None, run_evals: bool) -> Outcome:
    """Report every finding in a project, a manifest or a descriptor."""
    from agentpack.core.jsondata import pick
    from agentpack.manifests.claims import stage_name
    from agentpack.workflows.validate import validate as run

    with running() as context:
        result = run(path, context, strict=strict, level=level, format_version=format_version, run_evals=run_evals)
    errors, warnings = (sum(item.severity == severity for item in result.findings) for severity in ("error", "warning"))
    subject = "{id} {version}".format_map(result.application) if result.application else str(path)
    lines = [
        f"{'invalid' if errors else 'valid'}: {subject} ({counted(errors, 'error')}, {counted(warnings, 'warning')})"
    ]
    data = result.report | {"application": pick(result.application, "id", "name", "version") or None, "evidence": None}
    if errors and "status" in data:
        data["status"] = "needs-review"
    if evidence := result.evidence:
        lines += [f"stage: {stage_name(evidence.level)}", *(f"  the next needs {need}" for need in evidence.missing)]
        data["evidence"] = evidence.to_json() | {"missing": list(evidence.missing)}
    return Outcome(lines, data, result.findings)
