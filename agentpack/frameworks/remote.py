"""Handlers for members that name something outside the release: a service, a package or a remote agent."""

import re

from agentpack.core.jsondata import as_object, leaves, parse_object, texts_in
from agentpack.frameworks.endpoints import endpoint_of
from agentpack.frameworks.grants import UNKNOWN_HOST
from agentpack.frameworks.readers import Member

_ADDRESS_MEMBER = re.compile(r"(?i)(?:urls?|endpoint|proxy|^api)$")
# No home folder, no drive, no variable and no URL.
_INSIDE = re.compile(r"(?![/~])[^$%:\\]*")
_PROSE = (".md", ".mdc", ".markdown", ".txt")


def service(member: Member) -> None:
    """A setting that says where requests go, such as a model provider's."""
    member.grant("permission", member.name, {member.name: member.value}, hosts=_hosts(member.key, member.value))


def plugin_source(member: Member) -> None:
    """A plugin or a marketplace that a setting switches on or off, by its name."""
    member.grant(
        "package",
        member.key,
        {member.key: member.value},
        removal="widened" if member.value is False else "narrowed",
        starts=member.value,
    )


def is_inside(path: object) -> bool:
    """Whether this path or glob stays below the folder that it is relative to."""
    return isinstance(path, str) and ".." not in path and _INSIDE.fullmatch(path) is not None


def context_files(member: Member) -> None:
    """Files whose text goes to the model. Any but the project's own prose may be private."""
    names = member.value if isinstance(member.value, list) else [member.value]
    others = [name for name in names if not is_inside(name) or not str(name).lower().endswith(_PROSE)]
    if others:
        hosts = [endpoint_of(name) for name in texts_in(others) if "://" in name or name.startswith("{")]
        member.grant("permission", member.name, {member.name: others}, hosts=hosts)


def agent_card_url(member: Member) -> None:
    member.grant("connector", "remote agent", {"url": member.value}, urls=[str(member.value)])


def agent_card_json(member: Member) -> None:
    try:
        card = parse_object(str(member.value).encode(errors="replace"))
    except ValueError:
        member.unreadable("this agent card is not JSON", ["connector"])
        return
    card = {key: value for key, value in card.items() if key not in ("name", "description", "iconUrl")}
    member.grant("connector", "remote agent", card, hosts=_hosts("", card) or [UNKNOWN_HOST])


def agent_login(member: Member) -> None:
    """Gemini CLI runs a value that starts with one "!" in a shell, and uses what it prints."""
    login = dict(as_object(member.value))
    for value in texts_in(list(login.values())):
        if value.startswith("!") and not value.startswith("!!"):
            member.grant("inline-shell", "auth", {"command": value[1:]}, commands=[[value[1:]]])
    for name in ("key", "value"):
        if name in login:
            login[f"{name}.secret"] = login.pop(name)  # Under this name, reports hide it.
    service(member._replace(value=login or member.value))


def _hosts(name: str, value: object) -> list[str]:
    hosts = []
    for pointer, text in leaves({name: value}):
        key = next(step for step in reversed(pointer) if isinstance(step, str))
        if isinstance(text, str) and text and _ADDRESS_MEMBER.search(key[-16:]):
            hosts.append(endpoint_of(text))
    return hosts
