"""`agentpack files`."""

from pathlib import Path
from typing import Any

import click

from agentpack.builder.ignore import IgnoreRule
from agentpack.builder.project import files_to_ship
from agentpack.builder.selection import Selection, path_in_project
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.core.errors import UsageError


@command("files")
@click.argument("project", metavar="[DIR]", type=options.EXISTING_FOLDER, default=".")
@click.option("--why", metavar="PATH", type=click.Path(), help="Say why this path ships or does not.")
def files_command(project: Path, why: str | None) -> Outcome:
    """List the files that would ship."""
    selection = files_to_ship(project)
    if why is not None:
        return _explain(selection, why)
    paths = [file.path for file in selection.files]
    left_out = [{"path": path, **_rule_json(rule)} for path, rule in selection.left_out.items()]
    return Outcome(paths, {"files": paths, "leftOut": left_out}, selection.check())


def _explain(selection: Selection, given: str) -> Outcome:
    path = path_in_project(selection, given)
    if path in selection.by_path or selection.tree.resolve(path) is not None:
        reason = selection.bringing_back(path)
        return Outcome(
            [f"{given} ships: {reason}"], {"path": path, "ships": True, **_rule_json(None), "reason": reason}
        )
    if hiding := selection.hiding(path):
        return Outcome([f"{given} is left out: {hiding[1]}"], {"path": path, "ships": False, **_rule_json(hiding[1])})
    raise UsageError.of("usage", "the project has no file there", path=given)


def _rule_json(rule: IgnoreRule | None) -> dict[str, Any]:
    if rule is None:
        return {"reason": None, "rule": None}
    return {"reason": str(rule), "rule": {"pattern": rule.pattern, "file": rule.source, "line": rule.line}}
