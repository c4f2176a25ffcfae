"""The `agentpack` command: finds the subcommand, runs it, and turns every ending into an exit code."""

import importlib
import sys
import traceback
from collections.abc import Sequence

import click

from agentpack.cli.frame import Outcome, output_options
from agentpack.cli.output import finding_without_pin, has_pin, print_json, print_text, without_pin
from agentpack.core.about import VERSION
from agentpack.core.errors import AgentpackError, StorageError, UsageError, disk_errors
from agentpack.core.findings import error, has_errors
from agentpack.core.secrets import redact

# Command name -> its module in `commands/`.
_COMMANDS = {
    "init": "init",
    "validate": "validate",
    "files": "files",
    "review": "review",
    "build": "build",
    "keygen": "signing",
    "public-key": "signing",
    "sign": "signing",
    "push": "publishing",
    "release": "release",
    **dict.fromkeys(("add", "install", "update", "remove", "list"), "packages"),
    "search": "search",
    "catalog": "catalog",
    "pull": "receiving",
    "verify": "receiving",
    "unpack": "receiving",
    "inspect": "reports",
    "diff": "reports",
    "audit": "audit",
    "approve": "approve",
    "trust": "trust",
    "login": "accounts",
    "logout": "accounts",
    "tags": "publishing",
    "copy": "publishing",
    "descriptor": "descriptor",
    "app": "app",
    "completion": "completion",
}
# The headings of `--help`. A command that is under none comes last.
_GROUPS = {
    "Start here": ("add", "install", "update", "audit", "release"),
    "Use": ("search", "list", "remove", "pull", "unpack"),
    "Publish": ("init", "validate", "files", "build", "keygen", "public-key", "sign", "push"),
    "Review": ("inspect", "diff", "verify", "approve"),
    "Administer": ("trust", "catalog", "login", "logout", "tags", "copy"),
}
_INTERRUPTED = 130


class _Commands(click.Group):
    # Click would answer a broken pipe by exiting with 1, so it is never shown an `OSError`.
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with disk_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with disk_errors():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"agentpack.cli.commands.{_COMMANDS[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, _COMMANDS))
        room = formatter.width - widest - 4
        rows = {}
        for name in _COMMANDS:
            command = self.get_command(ctx, name)
            if command is not None:
                rows[name] = (name.ljust(widest), command.get_short_help_str(room))
        sections = {title: [rows.pop(name) for name in names if name in rows] for title, names in _GROUPS.items()}
        sections["More"] = list(rows.values())
        for title, section in sections.items():
            with formatter.section(title):
                formatter.write_dl(section)


@click.group(
    cls=_Commands,
    params=output_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, message="agentpack %(version)s")
def agentpack() -> None:
    """Turn an AI-agent project into a signed release, and verify what you download."""


def main(arguments: Sequence[str]) -> int:
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    as_json = "--json" in flags
    try:
        with disk_errors():
            outcome = agentpack.main(list(arguments), "agentpack", standalone_mode=False)
        if not isinstance(outcome, Outcome):
            return 0  # --help and --version
        code = outcome.failure_code if outcome.failed or has_errors(outcome.findings) else 0
    except Exception as failure:
        if "--debug" in flags:
            _print_traceback(failure, hide_pin=has_pin(arguments))
        outcome, code = _explain(failure, as_json=as_json)
    if has_pin(arguments):
        outcome = outcome._replace(findings=[finding_without_pin(finding) for finding in outcome.findings])
    if as_json:
        print_json(outcome, ok=code == 0)
    else:
        print_text(outcome)
    return code


def _print_traceback(failure: Exception, *, hide_pin: bool) -> None:
    for part in map(redact, traceback.format_exception(failure)):
        if hide_pin:
            part = without_pin(part).removesuffix("\n") + "\n"
        sys.stderr.write(part)


def _explain(failure: Exception, *, as_json: bool) -> tuple[Outcome, int]:
    if isinstance(failure, AgentpackError):
        return Outcome(findings=failure.findings), failure.exit_code
    if isinstance(failure, click.Abort):
        return Outcome(findings=[error("interrupted", "stopped before it was done")]), _INTERRUPTED
    if isinstance(failure, click.exceptions.NoArgsIsHelpError):
        if not as_json:
            failure.show()
        return Outcome(findings=[error("usage", "a command is missing")]), UsageError.exit_code
    if isinstance(failure, click.ClickException):
        context = getattr(failure, "ctx", None)
        hint = f"see `{context.command_path if context else 'agentpack'} --help`"
        return Outcome(findings=[error("usage", failure.format_message(), hint=hint)]), UsageError.exit_code
    if isinstance(failure, MemoryError):
        return Outcome(findings=[error("out-of-memory", "ran out of memory")]), StorageError.exit_code
    # The exception's text could hold a secret, so only --debug shows it.
    message = f"agentpack failed unexpectedly ({type(failure).__name__})"
    hint = "this is a bug: run the command again with --debug and report the traceback"
    return Outcome(findings=[error("internal-error", message, hint=hint)]), 1
