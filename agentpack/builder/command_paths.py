"""Finds the paths in a command line, and what the command does with each. Where it is unsure, it finds none."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

# Started by the system; read by a shell; needed in another way; or just passed on, perhaps to be written.
Role = Literal["program", "shell-script", "input", "argument"]

_SHELL_SYNTAX = re.compile(r"[;|&<>()`#\n\\]")
_OPERATOR_CHARACTERS = ";|&<>()\n"
_ASSIGNMENT = re.compile(r"\w+=")
_BEFORE_PROGRAM = ("env", "exec", "nohup", "time", "then", "else", "do", "{", "!")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "source", ".")
_INLINE_SCRIPT = re.compile(r"-[a-z]*c")
_READERS = re.compile(r"python[\d.]*|node|ruby|perl|php|pwsh|tsx|cat|cd")
_INPUT_OPTIONS = ("--config", "--cwd", "--directory", "--project", "--prefix", "-jar")
_CODE_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".jar", ".ps1")
# A command with one of these may look for its files, or make them, before it uses them.
_PREPARATIONS = frozenset(("||", "if", "test", "[", "[[", "chmod", "mkdir", "make", "install", "ci", "build"))
_DEEPEST = 3


class UsedPath(NamedTuple):
    word: str
    role: Role
    # The command has changed its folder by then, so a relative path may lead anywhere.
    is_after_cd: bool = False


def used_paths(words: Sequence[str], depth: int = 0) -> Iterator[UsedPath]:
    """`words` are a grant's: split already, or one text with shell syntax in it."""
    if len(words) == 1 and _SHELL_SYNTAX.search(words[0]):
        yield from _in_script(words[0], depth)
    else:
        yield from _in_simple_command(words, depth)


def _in_script(text: str, depth: int) -> Iterator[UsedPath]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATOR_CHARACTERS)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        return
    if depth > _DEEPEST or any(token.startswith("<<") for token in tokens):
        return
    is_after_cd = False
    for words in _simple_commands(tokens):
        if _PREPARATIONS.intersection(words):
            return
        for used in _in_simple_command(words, depth):
            yield used._replace(is_after_cd=is_after_cd or used.is_after_cd)
        is_after_cd = is_after_cd or "cd" in words


def _simple_commands(tokens: Sequence[str]) -> list[list[str]]:
    """Without the targets of redirections. A command that has a fallback keeps its `||`."""
    commands: list[list[str]] = [[]]
    is_target = False
    for token in tokens:
        if is_target:
            is_target = False
        elif not token or token.strip(_OPERATOR_CHARACTERS) or token == "||":
            commands[-1].append(token)
        elif "<" in token or ">" in token:
            is_target = True
        else:
            commands.append([])
    return commands


def _in_simple_command(words: Sequence[str], depth: int) -> Iterator[UsedPath]:
    for start, word in enumerate(words):
        if word.rpartition("/")[2] not in _BEFORE_PROGRAM and not _ASSIGNMENT.match(word):
            yield UsedPath(word, "program")
            yield from _in_arguments(word.rpartition("/")[2], words[start + 1 :], depth)
            return


def _in_arguments(program: str, arguments: Sequence[str], depth: int) -> Iterator[UsedPath]:
    first_role: Role = "argument"
    if program in _SHELLS:
        first_role = "shell-script"
    elif _READERS.fullmatch(program):
        first_role = "input"
    option = ""
    for argument in arguments:
        word = argument
        if argument.startswith("-"):
            option, _, word = argument.partition("=")
            if not word:
                continue
        if first_role == "shell-script" and _INLINE_SCRIPT.fullmatch(option):
            yield from _in_script(word, depth + 1)
            return
        if first_role != "argument" and word == argument:
            yield UsedPath(word, first_role)
            first_role = "argument"
        elif option in _INPUT_OPTIONS or word.endswith(_CODE_SUFFIXES):
            yield UsedPath(word, "input")
        else:
            yield UsedPath(word, "argument")
        option = ""
