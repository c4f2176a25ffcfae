"""Handlers for the kinds of member that many tools have."""

import re
from collections.abc import Iterable

from agentpack.core.jsondata import as_list, texts_in
from agentpack.frameworks.effects import Effect, Judge, any_change
from agentpack.frameworks.grants import ANY_GRANT, GrantType
from agentpack.frameworks.parts import Part
from agentpack.frameworks.readers import Handler, Member, Reader, Reading, Shape, Visit, command_line

_TOOL_NAME = r"((?:[^\s,(]++|\([^()]*+\)|\()++)"
_FETCH_RULE = re.compile(r"WebFetch\(domain:([^()]+)\)")


def harmless(member: Member) -> None:
    """Whatever its value. Use `descriptive` unless the tool's own source shows that nothing in it can run."""


def plain(member: Member) -> None:
    """Text, a number, a flag, or a list of those."""
    values = member.value if isinstance(member.value, list) else [member.value]
    if any(isinstance(value, dict | list) for value in values):
        member.unknown("it is not plain text")


def descriptive(names: str) -> dict[str, Handler]:
    """Members that only describe, by their names with spaces between."""
    return dict.fromkeys(names.split(), plain)


def each(handler: Handler) -> Handler:
    """For every member of an object, or every item of a list."""

    def handle(member: Member) -> None:
        if not isinstance(member.value, dict | list):
            member.unknown("it is neither a list nor an object")
            return
        for child in member.children():
            handler(child)

    return handle


def text_or(shape: Handler) -> Handler:
    """Descriptive text, an object of this shape, or a list of those, as an author may be."""

    def handle(member: Member) -> None:
        items = member.children() if isinstance(member.value, list) else [member]
        for item in items:
            if isinstance(item.value, dict):
                shape(item)
            else:
                plain(item)

    return handle


def one_of(*harmless_values: object, otherwise: Handler = Member.unknown) -> Handler:
    def handle(member: Member) -> None:
        if member.value not in harmless_values:
            otherwise(member)

    return handle


def permission(judge: Judge = any_change) -> Handler:
    """A setting that allows or forbids something."""

    def handle(member: Member) -> None:
        rules = texts_in(member.value)
        is_restriction = judge(None, member.value) != "widened"
        fetched = [] if is_restriction else [found for rule in rules if (found := _FETCH_RULE.fullmatch(rule))]
        member.grant(
            "permission",
            member.name,
            {member.name: member.value},
            judges={member.name: judge},
            hosts=[f"{found[1].lower()}:443" for found in fetched],
            is_restriction=is_restriction,
        )

    return handle


def host_list(judge: Judge) -> Handler:
    """A permission whose items are hosts that may be reached."""

    def handle(member: Member) -> None:
        hosts = [host.lower() for host in texts_in(member.value)]
        member.grant("permission", member.name, {member.name: member.value}, judges={member.name: judge}, hosts=hosts)

    return handle


def tool_list(judge: Judge) -> Handler:
    """A permission that lists tools, as a list or as text with commas or spaces between."""
    return lambda member: permission(judge)(member._replace(value=tool_names(member)))


def tool_names(member: Member) -> object:
    if not isinstance(member.value, str):
        return member.value
    return member.reading.files.find_all(member.reading.path, _TOOL_NAME, member.value)


def environment(member: Member) -> None:
    """Variables for every command. One can make any program load a file, so the files that they name count as run."""
    member.grant("permission", member.name, {member.name: member.value}, starts=member.value)


def runs_command(grant_type: GrantType = "hook", removal: Effect = "narrowed") -> Handler:
    """A command that the tool starts by itself: text, a list of words, or an object with `command` and `args`."""

    def handle(member: Member) -> None:
        definition = member.value if isinstance(member.value, dict) else {"command": member.value}
        definition = {key: value for key, value in definition.items() if key != "description"}
        words = command_line(definition.get("command"), definition.get("args"))
        name = member.name if grant_type == "hook" else member.key
        member.grant(
            grant_type, name, definition, commands=[words] if words else [], starts=definition, removal=removal
        )

    return handle


def pointer(
    reader: Reader,
    in_folders: str,
    *,
    inline: Handler = Member.unknown,
    could_grant: Iterable[GrantType] = ANY_GRANT,
    kind: type[Part] | None = None,
) -> Handler:
    """A path or a list of paths to read. In a folder, those files are read whose names end in `in_folders`."""

    def handle(member: Member) -> None:
        items = member.children() if as_list(member.value) else [member]
        for item in items:
            if isinstance(item.value, str):
                _follow(item, reader, in_folders, could_grant, kind)
            elif item.value != []:
                inline(item._replace(label=member.label))

    return handle


def _follow(
    member: Member, reader: Reader, in_folders: str, could_grant: Iterable[GrantType], kind: type[Part] | None
) -> None:
    target = member.locate(could_grant)
    if target is None:
        return
    member.load(target)
    files = member.reading.files
    paths = [target]
    if not files.tree.is_file(target):
        below = files.tree.starting_with(target)
        files.charge(8 * len(below), member.reading.path)
        paths = [path for path in below if path.casefold().endswith(in_folders)]
    member.reading.followed += [Visit(path, member.root, reader, kind) for path in paths]


def loaded_on_sight(reading: Reading) -> None:
    """A reader for code that a tool imports or runs because of where it lies."""
    reading.is_declined = True  # Its content is judged as code.
    reading.top().grant("plugin-code", reading.path.rpartition("/")[2], {"path": reading.path}, runs=[reading.path])


PERSON = text_or(Shape(descriptive("name email url contact")))
# What a package, a plugin or a prompt says about itself.
ABOUT: dict[str, Handler] = {
    **descriptive("$schema name displayName title version description summary homepage keywords tags"),
    **descriptive("category categories icon logo color date"),
    **dict.fromkeys(("author", "authors", "owner", "maintainer", "maintainers", "contributors", "publisher"), PERSON),
    **dict.fromkeys(
        ("repository", "bugs", "license", "funding"), text_or(Shape(descriptive("type url directory email text")))
    ),
}
