"""OpenCode's permissions: a list of rules in which the last match wins, so their order is part of them."""

from agentpack.frameworks.effects import Effect
from agentpack.frameworks.members import permission
from agentpack.frameworks.readers import Member

_ACTIONS = ("deny", "ask", "allow")


def ordered_rules(member: Member) -> None:
    """One permission, whose value lists `tool: action` and `tool pattern: action` in order."""
    tools = member.value if isinstance(member.value, dict) else {"*": member.value}
    rules = []
    for tool, setting in tools.items():
        actions = {tool: setting}
        if isinstance(setting, dict) and setting:
            actions = {f"{tool} {pattern}": action for pattern, action in setting.items()}
        if " " in tool or not all(action in _ACTIONS for action in actions.values()):
            # In a list, so that a change of order is a change.
            pairs = [[key, list(item.items()) if isinstance(item, dict) else item] for key, item in tools.items()]
            member._replace(value=pairs).unreadable("a rule is not allow, ask or deny", ["permission"])
            return
        rules += [f"{subject}: {action}" for subject, action in actions.items()]
    permission(_judge)(member._replace(value=rules))


def tool_switches(member: Member) -> None:
    """The older form, in which `true` allows a tool and `false` denies it."""
    if not isinstance(member.value, dict) or not all(isinstance(value, bool) for value in member.value.values()):
        member.unknown("it is not a table of tools that are true or false")
        return
    ordered_rules(member._replace(value={tool: "allow" if is_on else "deny" for tool, is_on in member.value.items()}))


def _judge(old: list[str] | None, new: list[str] | None) -> Effect:
    before, after = _by_subject(old), _by_subject(new)
    kept = [subject for subject in before if subject in after]
    if kept != [subject for subject in after if subject in before]:
        return "widened"
    if any(_ACTIONS.index(after[subject]) > _ACTIONS.index(before[subject]) for subject in kept):
        return "widened"
    if any(action != "allow" for subject, action in before.items() if subject not in after):
        return "widened"
    # When files are merged, a tool's first pattern replaces a plain "deny" that another file has for it.
    with_patterns = {subject.partition(" ")[0] for subject in before if " " in subject}
    for subject, action in after.items():
        tool, space, _ = subject.partition(" ")
        if subject not in before and (action != "deny" or (space and tool not in with_patterns)):
            return "widened"
    return "neutral" if before == after else "narrowed"


def _by_subject(rules: list[str] | None) -> dict[str, str]:
    return {subject: action for subject, _, action in (rule.rpartition(": ") for rule in rules or ())}
