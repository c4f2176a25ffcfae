"""`agentpack validate`."""

from pathlib import Path

import click

from agentpack.builder.validation import Validated
from agentpack.builder.workspace import find_workspace
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.cli.options import flag
from agentpack.cli.progress import running
from agentpack.cli.workspaces import Row, workspace_outcome
from agentpack.core.context import Context
from agentpack.core.errors import UsageError
from agentpack.core.findings import has_errors
from agentpack.core.jsondata import pick
from agentpack.core.text import counted
from agentpack.manifests.claims import stage_name
from agentpack.workflows.validate import validate
from agentpack.workflows.workspace import validate_workspace


@command("validate")
@click.argument("path", type=options.EXISTING_PATH, default=".")
@options.workspace_option
@flag("--strict", "Treat warnings as errors.")
@click.option(
    "--level", type=click.Choice([f"L{n}" for n in range(6)]), help="Fail unless the evidence reaches this stage."
)
@click.option("--version", "format_version", metavar="VERSION", help="For APP.md: the version to check against.")
@flag("--run-evals", "Run the evaluation suites. This runs the project's code.")
def validate_command(
    path: Path, workspace: bool, strict: bool, level: str | None, format_version: str | None, run_evals: bool
) -> Outcome:
    """Report every finding in a project, or in one of its files."""
    if workspace and (format_version or not path.is_dir()):
        raise UsageError.of("usage", "--workspace takes a folder, and no --version")
    with running() as context:
        if workspace:
            return _validate_workspace(path, context, strict=strict, level=level, run_evals=run_evals)
        result = validate(path, context, strict=strict, level=level, format_version=format_version, run_evals=run_evals)
    return _outcome(result, path)


def _validate_workspace(root: Path, context: Context, *, strict: bool, level: str | None, run_evals: bool) -> Outcome:

    def as_row(result: Validated) -> Row:
        warnings = sum(finding.severity == "warning" for finding in result.findings)
        status = "failed" if has_errors(result.findings) else "valid"
        note = counted(warnings, "warning") if warnings else ""
        return Row(status, (result.application or {}).get("version", ""), note, _outcome(result, root))

    found = find_workspace(root)
    attempts = validate_workspace(found, context, strict=strict, level=level, run_evals=run_evals)
    return workspace_outcome(found, attempts, as_row)


def _outcome(result: Validated, path: Path) -> Outcome:
    errors, warnings = (sum(item.severity == severity for item in result.findings) for severity in ("error", "warning"))
    subject = "{id} {version}".format_map(result.application) if result.application else str(path)
    lines = [
        f"{'invalid' if errors else 'valid'}: {subject} ({counted(errors, 'error')}, {counted(warnings, 'warning')})"
    ]
    data = result.report | {"application": pick(result.application, "id", "name", "version") or None, "evidence": None}
    if errors and "status" in data:
        data["status"] = "needs-review"
    if evidence := result.evidence:
        data["evidence"] = evidence.to_json() | {"missing": list(evidence.missing)}
    if evidence and result.claims_a_stage:
        lines += [f"stage: {stage_name(evidence.level)}", *(f"  the next needs {need}" for need in evidence.missing)]
    return Outcome(lines, data, result.findings)
