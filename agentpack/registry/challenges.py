"""Reads a `WWW-Authenticate` header, and the reason that a server gives for a refusal."""

import re

from agentpack.core.jsondata import objects_in, parse_object

_WORD = r"[^\s,=\"]+"
_PARAMETER_OR_SCHEME = rf'({_WORD})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*)))?'
# What OAuth, Docker Hub, Quay and others call the reason.
_REASON_MEMBERS = ("error_description", "details", "detail", "message", "error")


def parse_challenges(header: str) -> dict[str, dict[str, str]]:
    """The parameters of each scheme that is offered. Names are in lower case, and the first of a name counts."""
    challenges: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for found in re.finditer(_PARAMETER_OR_SCHEME, header):
        name, quoted, bare = found.groups()
        if quoted is not None:
            parameters.setdefault(name.lower(), re.sub(r"\\(.)", r"\1", quoted))
        elif bare is not None:
            parameters.setdefault(name.lower(), bare)
        else:
            parameters = {}
            challenges.setdefault(name.lower(), parameters)
    return challenges


def reason_in(body: bytes) -> str:
    """Empty if it gives none. It may repeat a secret that was sent."""
    try:
        answer = parse_object(body)
    except ValueError:
        text = body.decode(errors="replace").strip()
        is_sentence = "\n" not in text and not text.startswith(("<", "{", "["))
        return text if is_sentence else ""
    if problems := objects_in(answer.get("errors")):
        return "; ".join(str(problem.get("message") or problem.get("code")) for problem in problems)
    return next((answer[name] for name in _REASON_MEMBERS if isinstance(answer.get(name), str)), "")
