"""Prints a command's outcome, as text or as one JSON object."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from agentpack.cli.frame import Outcome
from agentpack.core.findings import Finding, SummarisedFinding
from agentpack.core.secrets import hide_tokens, redact
from agentpack.core.text import visible

# Click's messages quote an argument, such as a PKCS#11 URI in the wrong place.
# A PIN can hold any character, so everything after its name goes.
_PIN = r"(?is)(pin[-_]?value=).*"


def print_json(outcome: Outcome, *, ok: bool) -> None:
    result = {
        "ok": ok,
        **_without_tokens(outcome.data),
        "findings": [redacted(finding).to_json() for finding in outcome.findings],
    }
    json.dump(result, sys.stdout, indent=2)  # In pieces: escaped, a bundle's text can be many times its size.
    sys.stdout.write("\n")


def print_text(outcome: Outcome) -> None:
    try:
        sys.stderr.writelines(_finding_lines(outcome.findings))
        sys.stderr.flush()
    finally:
        _print_result(outcome)  # A broken standard error is no reason to lose the result too.


def _finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    last_summary = None
    for finding in findings:
        if not isinstance(finding, SummarisedFinding):
            yield _render(redacted(finding))
        elif finding.summary is not last_summary:
            last_summary = finding.summary
            yield from (f"{line}\n" for line in last_summary.lines)
            yield _render(redacted(last_summary.finding))


def _print_result(outcome: Outcome) -> None:
    if outcome.document is not None:
        sys.stdout.write(outcome.document.removesuffix("\n") + "\n")
    else:
        sys.stdout.writelines(f"{visible(_without_tokens(line))}\n" for line in outcome.lines)


def _without_tokens(value: Any) -> Any:
    """A file's name may be a token. A record stays as it was signed: the build has scanned it."""

    def hidden(item: Any) -> Any:
        if isinstance(item, str):
            return hide_tokens(item)
        if isinstance(item, dict):
            return {hidden(key): member if key == "record" else hidden(member) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [hidden(member) for member in item]
        return item

    return hidden(value)


def redacted(finding: Finding) -> Finding:
    """The last net: a message may quote a name or a path, and someone may have pasted a token there."""
    path = redact(finding.path) if finding.path else finding.path
    hint = redact(finding.hint) if finding.hint else finding.hint
    return replace(finding, message=redact(finding.message), path=path, hint=hint)


def _render(finding: Finding) -> str:
    # A line break in a message is spelt out, so text from a bundle cannot pose as a line of ours.
    hint = f"  hint: {visible(finding.hint)}\n" if finding.hint else ""
    return f"{visible(str(finding))}\n{hint}"


def has_pin(arguments: Sequence[str]) -> bool:
    """Only then is a message cut. Otherwise a bundle's text could hide the rest of a message about it."""
    return any("=" in argument and re.search(_PIN, argument) for argument in arguments)


def without_pin(text: str) -> str:
    return re.sub(_PIN, r"\1[redacted]", text)


def finding_without_pin(finding: Finding) -> Finding:
    path = finding.path and without_pin(finding.path)
    hint = finding.hint and without_pin(finding.hint)
    return replace(finding, message=without_pin(finding.message), path=path, hint=hint)
