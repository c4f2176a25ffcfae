"""What every command shares: `--json`, `--debug`, and one way to hand back a result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click

from agentpack.core.findings import Finding


class Outcome(NamedTuple):
    """A command's result. It exits 1 if `failed` is set or a finding is an error."""

    # For people. Each line is made inert before it is printed.
    lines: Sequence[str] = ()
    # For `--json`, beside `ok` and `findings`.
    data: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    findings: Sequence[Finding] = ()
    # Printed as it is, in place of `lines`: whoever rendered it has made it inert.
    document: str | None = None
    failed: bool = False
    # The exit code of a failure.
    failure_code: int = 1


def command(name: str, parent: click.Group | None = None) -> Callable[[Callable[..., Outcome]], click.Command]:
    """Declare a command, with the options that every command has."""

    def declare(function: Callable[..., Outcome]) -> click.Command:
        declared = click.command(name)(function)
        declared.params += output_options()
        if parent is not None:
            parent.add_command(declared)
        return declared

    return declare


def group(name: str, help_text: str) -> click.Group:
    return click.Group(name, help=help_text, params=output_options())


def output_options() -> list[click.Parameter]:
    # `main` looks for these two itself, because they also rule how a parsing error is shown.
    return [
        click.Option(["--json"], is_flag=True, expose_value=False, help="Print one JSON object."),
        click.Option(["--debug"], is_flag=True, expose_value=False, help="Show tracebacks."),
    ]
