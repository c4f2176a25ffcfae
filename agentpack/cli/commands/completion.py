"""`agentpack completion`."""

import click
from click.shell_completion import get_completion_class

from agentpack.cli.frame import Outcome, command


@command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> Outcome:
    """Print a shell's completion script.

    In ~/.bashrc: eval "$(agentpack completion bash)"
    """

    completer = get_completion_class(shell)
    assert completer is not None
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "agentpack", "_AGENTPACK_COMPLETE").source()
    return Outcome(data={"script": script}, document=script)
