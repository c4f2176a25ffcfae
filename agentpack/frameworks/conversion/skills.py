"""A skill is linked as it is, so a tool may ignore a limit that it declares."""

from agentpack.core.jsondata import as_object, dig
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import SKILL_FILE, Skill

_USERS_ONLY, _NOT_IMPLICIT = "disable-model-invocation", "allow_implicit_invocation"
# Each member, with the tools that are known to keep to it.
_KEPT_BY = {
    _USERS_ONLY: ("claude-code", "copilot", "cursor"),
    _NOT_IMPLICIT: ("codex",),
    "allowed-tools": ("claude-code", "copilot"),
    **dict.fromkeys(("disallowed-tools", "disallowedTools", "hooks", "agent"), ("claude-code",)),
}


def ignored_limits(files: NativeFiles, skill: Skill, tool: str) -> list[str]:
    folder = f"{skill.path}/".removeprefix("/")
    header = as_object(files.document(folder + SKILL_FILE).data)
    declared = [key for key in _KEPT_BY if header.get(key) and header[key] != "false"]
    if dig(files.data(f"{folder}agents/openai.yaml"), "policy", _NOT_IMPLICIT) is False:
        declared.append(_NOT_IMPLICIT)
    kept = {key for key in declared if tool in _KEPT_BY[key]}
    # These two spell the same limit.
    if kept & {_USERS_ONLY, _NOT_IMPLICIT}:
        kept |= {_USERS_ONLY, _NOT_IMPLICIT}
    return [key for key in declared if key not in kept]
