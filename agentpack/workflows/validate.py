"""`validate`: every finding for a project, or for one of its documents."""

from pathlib import Path

from agentpack.builder.validation import Validated, validate_file, validate_project
from agentpack.core.context import Context


def validate(
    path: Path, context: Context, *, strict: bool, level: str | None, format_version: str | None, run_evals: bool
) -> Validated:
    if path.is_dir():
        result = validate_project(path, context, level=level, format_version=format_version, run_evals=run_evals)
    else:
        result = validate_file(path, level=level, format_version=format_version, run_evals=run_evals)
    return result.strictly() if strict else result
