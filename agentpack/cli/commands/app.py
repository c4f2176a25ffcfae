"""`agentpack app`: the tool set for APP.md packs. Each command prints JSON, as agentapp-ref 0.8.0 does."""

import json
from pathlib import Path
from typing import Any

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command, group
from agentpack.manifests.app_md import migration, projections
from agentpack.workflows.agent_app import open_pack

app = group("app", "The tool set for APP.md packs.")
_folder_argument = click.argument("folder", metavar="[DIR]", type=options.EXISTING_FOLDER, default=".")
_target_option = click.option("--target", default="0.8.0", show_default=True, metavar="VERSION")


@command("to-catalog", app)
@_folder_argument
def to_catalog_command(folder: Path) -> Outcome:
    """Print the pack's catalog entry."""
    return _printed(projections.to_catalog(open_pack(folder)))


@command("project", app)
@_folder_argument
def project_command(folder: Path) -> Outcome:
    """Print the pack as a host sees it, with provenance."""
    return _printed(projections.project(open_pack(folder), folder))


@command("readiness", app)
@_folder_argument
@click.option("--workspace", type=click.Path(), help="The folder that the app will work in.")
def readiness_command(folder: Path, workspace: str | None) -> Outcome:
    """Print what a host must provide before the app can run."""
    return _printed(projections.readiness(open_pack(folder), workspace))


@command("migrate-check", app)
@_folder_argument
@_target_option
def migrate_check_command(folder: Path, target: str) -> Outcome:
    """Print what the pack lacks for a version of the standard."""
    return _printed(migration.migrate_check(open_pack(folder), target))


@command("migrate-generate", app)
@_folder_argument
@_target_option
def migrate_generate_command(folder: Path, target: str) -> Outcome:
    """Print starting points for the files of a version of the standard."""
    return _printed(migration.migrate_generate(open_pack(folder), target))


def _printed(result: dict[str, Any]) -> Outcome:
    document = json.dumps(result, indent=2, default=lambda finding: finding.to_json())
    data = {name: value for name, value in result.items() if name not in ("ok", "findings")}
    return Outcome(data=data, findings=result.get("findings", ()), document=document, failed=result.get("ok") is False)
