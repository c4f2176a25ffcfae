"""`agentpack init`."""

from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.workflows.init import init


@command("init")
@click.argument("folder", metavar="[DIR]", type=options.FOLDER, default=".")
@click.option("--id", "app_id", metavar="ID", help="The application id, such as com.example.notes.")
@options.namespace_option
@click.option("--framework", metavar="NAME", help="Use this framework instead of the detected one.")
@click.option("--template", metavar="NAME", help="Start a new project: agent-plugin, claude-code, deepagents or goose.")
def init_command(
    folder: Path, app_id: str | None, namespace: str | None, framework: str | None, template: str | None
) -> Outcome:
    """Write a manifest, a draft descriptor and agentpack.toml."""
    result = init(folder, app_id=app_id, namespace=namespace, framework=framework, template=template)
    found = [{"name": name, "evidence": evidence} for name, _, evidence in result.detections]
    lines: list[str] = []
    for name, _, evidence in result.detections:
        label = "also seen" if lines else "framework"
        basis = f" (from {', '.join(evidence[:5])})" if evidence else ""
        lines.append(f"{label}: {name}{basis}")
    lines += [f"wrote {name}" for name in result.written] or ["nothing to write"]
    if result.detections:
        lines.append("Every value is a proposal: read agentapp.json, then run `agentpack build`.")
    data = {"framework": found[0]["name"] if found else None, "detected": found, "written": result.written}
    return Outcome(lines, data, result.findings)
