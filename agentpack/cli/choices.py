"""The questions of `add` that have a list of answers: which plugin, and which agent tools."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from agentpack.reports.report import inert
from agentpack.upstream.packages import Option

_LONGEST_DESCRIPTION = 100


def choose_plugin(options: Sequence[Option]) -> Option:
    names = [option.name for option in options]
    _show("This source holds several plugins:", names, [option.description or "" for option in options])
    index: int = click.prompt("Which one? (its number or name)", value_proc=partial(_index, names), err=True)
    return options[index]


def choose_tools(tools: Sequence[str]) -> list[str]:
    _show("Nothing here shows which agent tools you use:", tools, [""] * len(tools))
    question = "Install into which? (numbers or names, with commas between)"
    indexes: list[int] = click.prompt(question, value_proc=partial(_indexes, tools), err=True)
    return [tools[index] for index in indexes]


def _show(heading: str, names: Sequence[str], descriptions: Sequence[str]) -> None:
    """The names and the descriptions are a stranger's text."""
    shown = [inert(name) for name in names]
    width = max(map(len, shown))
    sys.stderr.write(f"{heading}\n")
    for number, (name, description) in enumerate(zip(shown, descriptions, strict=True), 1):
        line = f"{number:>4}  {name:<{width}}  {inert(' '.join(description.split()), _LONGEST_DESCRIPTION)}"
        sys.stderr.write(f"{line.rstrip()}\n")


def _index(names: Sequence[str], typed: str) -> int:
    """A number comes first, so that no entry can take another's by its name."""
    numbers = [str(number) for number in range(1, len(names) + 1)]
    for answers in (numbers, names):
        if typed.strip() in answers:
            return answers.index(typed.strip())
    raise click.BadParameter(f"answer with a number from 1 to {len(names)}, or a name in the list")


def _indexes(names: Sequence[str], typed: str) -> list[int]:
    return [_index(names, word) for word in typed.replace(",", " ").split() or [""]]
