"""A prompt's text with its placeholders, in no tool's spelling. Plain text stays plain in every tool."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agentpack.frameworks.variables import Untranslatable


class Argument(NamedTuple):
    # From 1. `None` stands for all that the user typed.
    position: int | None = None


class Shell(NamedTuple):
    """Its output takes its place."""

    command: tuple[str | Argument, ...]


class Inclusion(NamedTuple):
    """The file's text takes its place, if there is such a file."""

    path: str


Template = tuple[str | Argument | Shell | Inclusion, ...]


@dataclass(frozen=True)
class Spelling:
    """How a tool writes placeholders. Where it has none, the prompt says in words what is meant."""

    all_arguments: str | None = None
    # It takes the position.
    argument: Callable[[int], str] | None = None
    # These return `None` for one that the tool would read differently.
    shell: Callable[[str], str | None] = lambda command: None
    inclusion: Callable[[str], str | None] = lambda path: None
    # Patterns and their replacements, which break up plain text that the tool would take for an argument...
    false_arguments: tuple[tuple[str, str], ...] = ()
    # ...and for a command or an inclusion, which can also form where plain text meets an argument.
    false_actions: tuple[tuple[str, str], ...] = ()


# In backticks it is a name and no inclusion. A "!" before those is dealt with afterwards.
SPACED_INCLUSIONS = (r"(?<!\S)@[^\s`]+", r"`\g<0>`")
GLUED_INCLUSIONS = (r"(?<![A-Za-z0-9_`])@(?=[^\s`,])[^\s`@,\"')]*", r"`\g<0>`")
DOLLAR_ARGUMENTS = (r"\$(?=\d|ARGUMENTS)", "$ ")
INCLUDED_PATH = r"[^\s`,$]*[^\s`,$.;:)](?![^\s`]*\$)"
_ACTION = "\0"


def split(text: str, pattern: str, piece: Callable[[re.Match[str]], Template]) -> Template:
    pieces: list[str | Argument | Shell | Inclusion] = []
    position = 0
    for found in re.finditer(pattern, text):
        pieces += [text[position : found.start()], *piece(found)]
        position = found.end()
    return tuple(item for item in (*pieces, text[position:]) if item != "")


def shell(command: Template) -> Shell:
    return Shell(tuple(piece for piece in command if isinstance(piece, str | Argument)))


def write(template: Template, spelling: Spelling) -> str:
    actions: list[str] = []
    text = ""
    for piece in template:
        if action := _action(piece, spelling):
            actions.append(action)
            text += _ACTION
        else:
            text += _in_words(piece, spelling)
    if text.count(_ACTION) != len(actions):
        raise Untranslatable("it is not plain text")
    first, *rest = _replaced(text, spelling.false_actions).split(_ACTION)
    text = first + "".join(action + after for action, after in zip(actions, rest, strict=True))
    return text + _legend(template, spelling)


def _action(piece: str | Argument | Shell | Inclusion, spelling: Spelling) -> str | None:
    if isinstance(piece, Inclusion):
        return spelling.inclusion(piece.path)
    # Tools quote an argument differently, so a command that holds one is never run unseen.
    if isinstance(piece, Shell) and all(isinstance(item, str) for item in piece.command):
        command = "".join(map(str, piece.command))
        return spelling.shell(command) if _replaced(command, spelling.false_arguments) == command else None
    return None


def _in_words(piece: str | Argument | Shell | Inclusion, spelling: Spelling) -> str:
    if isinstance(piece, Argument):
        return _placeholder(piece, spelling) or ("<arguments>" if piece.position is None else f"<argument {piece[0]}>")
    if isinstance(piece, Shell):
        command = "".join(_in_words(item, spelling) for item in piece.command).strip()
        shown = f"\n```sh\n{command}\n```\n" if "\n" in command or "`" in command else f"`{command}`"
        return f"(run {shown} and use its output here)"
    return _replaced(f"@{piece.path}" if isinstance(piece, Inclusion) else piece, spelling.false_arguments)


def _placeholder(argument: Argument, spelling: Spelling) -> str | None:
    if argument.position is None:
        return spelling.all_arguments
    return spelling.argument(argument.position) if spelling.argument else None


def _legend(template: Template, spelling: Spelling) -> str:
    if all(_placeholder(argument, spelling) for argument in _arguments(template)):
        return ""
    if spelling.all_arguments:
        return f"\n\n<argument N> stands for word N of these arguments: {spelling.all_arguments}"
    return "\n\n<arguments> stands for the text that the user gave with this command, and <argument N> for its word N."


def _arguments(template: Template) -> Iterator[Argument]:
    for piece in template:
        if isinstance(piece, Argument):
            yield piece
        elif isinstance(piece, Shell):
            yield from _arguments(piece.command)


def _replaced(text: str, replacements: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in replacements:
        text = re.sub(pattern, replacement, text)
    return text
