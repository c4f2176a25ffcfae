"""`agentpack review`."""

from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.core.errors import UsageError
from agentpack.core.paths import from_disk
from agentpack.workflows.review import review


@command("review")
@click.argument("section")
@click.option("--status", required=True, type=click.Choice(["proposed", "confirmed", "verified", "approved"]))
@click.option("--owner", required=True, metavar="NAME", help="The person who decided.")
@click.option("--file", "files", multiple=True, metavar="PATH", help="Evidence: a file in the project.")
@click.option("--platform", "platforms", multiple=True, metavar="SYSTEM:ID", help="Evidence: a platform's record.")
@click.option("--supplier", "suppliers", multiple=True, metavar="NAME", help="Evidence: a supplier or a licence.")
@click.option("-C", "folder", metavar="DIR", type=options.EXISTING_FOLDER, default=".", help="The project's folder.")
def review_command(
    section: str, status: str, owner: str, files: list[str], platforms: list[str], suppliers: list[str], folder: Path
) -> Outcome:
    """Record a person's decision about a manifest section."""
    records = [platform.partition(":") for platform in platforms]
    if not all([*files, *suppliers, *(system and name for system, _, name in records)]):
        raise UsageError.of("usage", "evidence cannot be empty, and --platform is SYSTEM:ID")
    evidence = [
        *({"kind": "repository_evidence", "file": file} for file in files),
        *({"kind": "platform_evidence", "system": system, "id": name} for system, _, name in records),
        *({"kind": "external_evidence", "supplier": supplier} for supplier in suppliers),
    ]
    owner, evidence = from_disk(owner), [{key: from_disk(text) for key, text in item.items()} for item in evidence]
    entry = review(folder, section, status, owner, evidence)
    return Outcome([f"{section} is {status}, by {owner}, until it changes"], {"section": section, **entry})
