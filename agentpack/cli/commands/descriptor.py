"""`agentpack descriptor`."""

import json
from pathlib import Path

import click

from agentpack.cli import options
from agentpack.cli.frame import Outcome, command, group
from agentpack.cli.passwords import unlock
from agentpack.workflows.descriptor import bind, card

descriptor = group("descriptor", "Bind an Agent Descriptor, or project an A2A card from it.")
_path_argument = click.argument("path", type=options.EXISTING_PATH, default=".")


@command("bind", descriptor)
@_path_argument
@options.signing_key
@click.option("--handle", help="The agent's handle.")
def bind_command(path: Path, key: str, handle: str | None) -> Outcome:
    """Make an Ed25519 key the descriptor's subject, and sign it with that key."""
    bound = bind(path, unlock(key), handle)
    subject = bound.data["subject"]
    return Outcome(
        [f"bound {bound.path} to {subject['id']}"], {"path": bound.path, "digest": bound.digest, "subject": subject}
    )


@command("card", descriptor)
@_path_argument
@click.option("--url", required=True, help="Where the agent answers A2A requests.")
@click.option("--name", help="The card's name. Default: the application's.")
def card_command(path: Path, url: str, name: str | None) -> Outcome:
    """Print an A2A 1.0 Agent Card."""
    projected, findings = card(path, url, name)
    return Outcome(data={"card": projected}, findings=findings, document=json.dumps(projected, indent=2))
