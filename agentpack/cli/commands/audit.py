"""`agentpack audit`."""

from pathlib import Path

import click

from agentpack.audit.formats import render
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.workflows.audit import audit

_FORMATS = ["text", "markdown", "html", "sarif", "cyclonedx"]


@command("audit")
@click.option("--all", "all_projects", is_flag=True, help="Also every project that agentpack has installed into.")
@click.option("--format", "form", type=click.Choice(_FORMATS), default="text", show_default=True)
@click.option(
    "-C", "project", metavar="DIR", type=options.EXISTING_FOLDER, default=".", help="A folder of the project."
)
@options.policy_option
def audit_command(all_projects: bool, form: str, project: Path, policy: Path | None) -> Outcome:
    """Show what your agent tools would load here, worst first.

    It needs no set-up and changes nothing. It exits 1 on a revoked or edited package, or on anything over a ceiling.
    """
    result = audit(project, policy, all_projects=all_projects)
    document = render(result, form)
    data = {"items": [item.to_json() for item in result.items]} | ({} if form == "text" else {"report": document})
    return Outcome(data=data, findings=result.findings, document=document)
