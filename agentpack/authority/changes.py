"""One difference between two releases, and the two levels at which a gate stops."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agentpack.authority.cues import Cue
from agentpack.frameworks.effects import Effect

Kind = Literal["content", "instructions", "grant", "code", "unknown"]
Runs = Literal["automatically", "on-request", "unreferenced"]
# The area of what is unknown in a place that an agent tool loads.
LOADED_AREA = "settings"


@dataclass(frozen=True)
class Change:
    """One difference. `area` groups it (`egress`, `hooks`), `subject` names it, and `detail` says what happened."""

    effect: Effect
    area: str
    subject: str
    detail: str
    # `grant` is something that the release may do, `code` can be run, and a model is given `instructions`.
    # `content` is all other prose, data and media.
    kind: Kind = "content"
    # The file, or `None` for a change of the release as a whole.
    path: str | None = None
    # For code: what starts it.
    runs: Runs | None = None
    # JSON without secrets: a grant's changed members, or a file's digest. `None` where it is not there.
    old: Any = field(default=None, hash=False)
    new: Any = field(default=None, hash=False)
    # Wording on the file's added lines that deserves a look.
    cues: tuple[Cue, ...] = ()


def verb_for(is_in_old: bool, is_in_new: bool) -> str:
    if is_in_old and is_in_new:
        return "changed"
    return "added" if is_in_new else "removed"


def stops_at(change: Change, level: str) -> bool:
    """`level` is "widened" or "grants". Any other counts as "widened"."""
    if change.effect != "widened":
        return False
    if level != "grants" or change.cues or change.kind == "grant":
        return True
    if change.kind == "code":
        return change.runs == "automatically"
    return change.kind == "unknown" and change.area == LOADED_AREA


def urgency(change: Change) -> tuple[int, int]:
    """A sort key that puts first what a reviewer must read first."""
    order = (
        change.kind == "grant",
        change.runs == "automatically",
        change.kind == "unknown" and change.area == LOADED_AREA,
        bool(change.cues),
        change.kind == "instructions",
        change.runs == "on-request",
        change.kind in ("code", "unknown"),
        True,
    )
    return ("widened", "narrowed", "neutral").index(change.effect), order.index(True)
