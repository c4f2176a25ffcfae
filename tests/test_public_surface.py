"""The commands, flags and Python names that the user docs show exist."""

import re

import click

import agentpack
from agentpack.cli.main import agentpack as root
from tests.support.tools import REPOSITORY

PAGES = [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES if page.name != "architecture.md")


def unknown_words(line):
    """The command and the flags of a line such as `trust add NAME --app ID` that the program does not have."""
    command, words = root, line.split()
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        name = words.pop(0)
        command = command.get_command(None, name)
        if command is None:
            return [name]
    # `trust … --policy` speaks of a group's commands.
    commands = [command, *getattr(command, "commands", {}).values()]
    known = {"--help", *(name for each in commands for parameter in each.params for name in parameter.opts)}
    return [flag for flag in re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", " ".join(words)) if flag not in known]


def test_the_commands_and_flags_in_the_docs_exist():
    examples = re.findall(r"(?m)(?:^\$ |`)agentpack ([^`|&;#)\n]*)", MANUAL)
    first_cells = re.findall(r"(?m)^\| (`.*?) \| ", (REPOSITORY / "docs/commands.md").read_text("utf-8"))
    synopses = re.findall(r"`([a-z][a-z-]* [^`]*)`", " ".join(first_cells))
    assert len(examples) > 20
    assert len(synopses) > 20
    assert {line: words for line in (*examples, *synopses) if (words := unknown_words(line))} == {}


def test_a_wrong_command_or_flag_is_noticed():
    assert unknown_words("trust forget NAME") == ["forget"]
    assert unknown_words("build [DIR] [--strict] [--fast]") == ["--fast"]


def test_the_python_names_in_the_docs_exist():
    code = "".join(re.findall(r"(?ms)^```python\n(.*?)^```", MANUAL))
    shown = set(re.findall(r"\bagentpack\.(\w+)", code))
    assert {"build", "CheckFailed"} <= shown <= set(agentpack.__all__)
    assert [name for name in agentpack.__all__ if not hasattr(agentpack, name)] == []
