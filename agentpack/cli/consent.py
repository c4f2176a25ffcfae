"""The question under a review: yes, no, or the whole diff in a pager."""

import sys
from collections.abc import Callable, Iterable, Sequence

import click

from agentpack.core.text import visible
from agentpack.installer.gate import Review
from agentpack.reports.comparison import comparison
from agentpack.reports.patches import make_patches
from agentpack.reports.render import RENDERERS

_ANSWERS = {"y": "yes", "yes": "yes", "n": "no", "no": "no", "d": "diff", "diff": "diff"}


def ask(question: str, summary: Sequence[str], whole_diff: Callable[[], str]) -> bool:
    """`summary` is inert already. It is shown again after the diff, so that it always stands beside the question."""
    while True:
        sys.stderr.writelines(f"{line}\n" for line in summary)
        answer = click.prompt(
            f"{visible(question)} (d shows the diff) [y/N]",
            default="no",
            show_default=False,
            value_proc=_answer,
            err=True,
        )
        if answer != "diff":
            return bool(answer == "yes")
        _page(whole_diff())


def ask_about_package(reviews: Sequence[Review]) -> bool:
    """`reviews` are those of one package and of its plugins."""
    name = reviews[0].name.partition("+")[0]
    summary = [line for review in reviews if review.stops for line in review.lines]
    return ask(f"Accept {name}?", summary, lambda: _whole_diff(reviews))


def _whole_diff(reviews: Iterable[Review]) -> str:
    texts = []
    for item in reviews:
        patches = make_patches(item.old, item.new, item.diff)
        texts.append(RENDERERS["text"](comparison(item.old, item.new, item.diff, patches)))
    return "\n\n".join(texts)


def _answer(typed: str) -> str:
    answer = _ANSWERS.get(typed.strip().lower())
    if answer is None:
        raise click.BadParameter("answer y, n or d")
    return answer


def _page(text: str) -> None:
    if sys.stdout.isatty():
        click.echo_via_pager(text)
    else:
        # A pager would write into the result, which a program is reading.
        sys.stderr.write(f"{text}\n\n")
