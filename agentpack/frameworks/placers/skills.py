"""Which of a package's skill folders it offers, and under which names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agentpack.core.paths import parents
from agentpack.frameworks.placement import Offer
from agentpack.frameworks.skills import typed_text

_TOOL_FOLDERS = (".agents", ".claude", ".codex", ".gemini", ".opencode", ".github", ".goose", ".cursor")
_SAMPLES = re.compile(r"(?i)(?:^|/)(?:tests?|fixtures?|evals?|examples?|templates?|node_modules)/")


class Part(NamedTuple):
    """A skill's folder, or the file of a subagent or a command."""

    name: str
    # In the release. A skill at the top has an empty path.
    path: str


def all_skills(offer: Offer) -> list[Part]:
    folders = [path.rpartition("/")[0] for path in offer.files.tree.paths if f"/{path}".endswith("/SKILL.md")]
    return [Part(_name(offer, folder), folder) for folder in folders]


def offered_skills(
    offer: Offer, skills: Sequence[Part], root: str, pointed: Sequence[str], *, is_plugin: bool
) -> list[Part]:
    """Those in the places where a package keeps skills for its users, the likeliest place first."""
    declared = [component.path for component in offer.manifest.components if component.type == "agent-skill"]
    folders = [*pointed, f"{root}skills", *declared]
    if not is_plugin:
        # In a plugin, the tools' own folders serve the people who develop it.
        folders += [f"{root}{folder}/skills" for folder in _TOOL_FOLDERS]
    found = [skill for folder in folders for skill in skills if _lies_in(skill.path, folder)]
    at_root = [skill for skill in skills if skill.path == root.removesuffix("/")]
    if at_root and not (is_plugin and found):
        return at_root
    if not found and not is_plugin:
        found = [skill for skill in skills if not _SAMPLES.search(f"{skill.path.rpartition('/')[0]}/")]
    return _outermost(list(dict.fromkeys(found)))


def _outermost(skills: Sequence[Part]) -> list[Part]:
    """A skill inside another comes with that one's link, and tools that search in depth would list it twice."""
    paths = {skill.path for skill in skills}
    return [skill for skill in skills if not skill.path or paths.isdisjoint(("", *parents(skill.path)))]


def _lies_in(path: str, folder: str) -> bool:
    return folder in ("", ".") or f"{path}/".startswith(f"{folder}/")


def _name(offer: Offer, folder: str) -> str:
    if folder and folder != offer.manifest.root:
        return folder.rpartition("/")[2]
    document = offer.files.document(f"{folder}/SKILL.md".removeprefix("/"))
    return typed_text(document, "name") or offer.name.rpartition("+")[2]
