"""`agentpack search`. It has a module of its own, to load little."""

from collections.abc import Iterator
from pathlib import Path

import click

from agentpack.catalog.contents import Entry
from agentpack.catalog.following import consult
from agentpack.catalog.search import search
from agentpack.cli import options
from agentpack.cli.frame import Outcome, command
from agentpack.core.context import Context
from agentpack.core.text import shortened
from agentpack.trust.policy import choose_policy

_MOST_GRANTS = 5
_LONGEST_LINE = 200


@command("search")
@click.argument("words", metavar="[WORD]...", nargs=-1)
@options.flag("--offline", "Use the last copy of the catalog.")
@options.policy_option
@options.registry_options
def search_command(
    words: tuple[str, ...], offline: bool, policy: Path | None, plain_http: bool, ca_file: Path | None
) -> Outcome:
    """Find packages in the catalog that you follow."""
    context = Context(plain_http=plain_http, ca_file=ca_file)
    catalogs = consult(choose_policy((), policy), context, "never" if offline else "now")
    entries = search(catalogs, words)
    lines = [line for entry in entries for line in _lines(entry)]
    data = {"packages": [entry.to_json() for entry in entries]}
    return Outcome(lines or ["no package matches"], data, catalogs.notes)


def _lines(entry: Entry) -> Iterator[str]:
    approval = f"approved by {', '.join(entry.approved_by)}" if entry.approved_by else "not approved"
    yield f"{entry.name} {entry.version}  {approval}  {entry.source}"
    if entry.description:
        yield f"  about: {shortened(entry.description, _LONGEST_LINE)}"
    for grant in entry.grants[:_MOST_GRANTS]:
        yield f"  {grant.type} {shortened(f'{grant.name}: {grant.summary}', _LONGEST_LINE)}"
    if more := entry.grants[_MOST_GRANTS:]:
        yield f"  and {len(more):,} more: {', '.join(dict.fromkeys(grant.type for grant in more))}"
