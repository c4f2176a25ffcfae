"""Markdown that a tool loads as a prompt: its frontmatter, and the shell commands in its text."""

import re
from collections.abc import Iterator

from agentpack.core.digests import digest_of
from agentpack.core.documents import Document
from agentpack.core.documents.document import UNQUOTED_TEXT
from agentpack.core.jsondata import as_object
from agentpack.frameworks.effects import Effect, allow_list, deny_list, only_list, scale
from agentpack.frameworks.grants import ANY_GRANT, GrantType
from agentpack.frameworks.hooks import hooks
from agentpack.frameworks.imports import imports
from agentpack.frameworks.members import ABOUT, descriptive, harmless, permission, tool_list, tool_names
from agentpack.frameworks.readers import Handler, Member, Reader, Reading, Shape
from agentpack.frameworks.remote import agent_card_json, agent_card_url, agent_login
from agentpack.frameworks.servers import servers

# The layout that every tool's parser reads alike. Some end the block at the first "---", wherever it stands.
_REGULAR_BLOCK = re.compile(r"---[ \t]*\n((?:(?!---|\.\.\.)(?:[^-\n]|-(?!--))*+\n)*+)---[ \t]*(?:\n|\Z)")
# What some parser may take for the block. One that starts `---js` is run as JavaScript by gray-matter.
_ANY_BLOCK = re.compile(r"\s*+(?:---(?!-)|\+\+\+\n).*?(?:\n(?:---|\+\+\+)[ \t]*(?:\n|\Z)|\Z)", re.DOTALL)
# Claude Code needs a space before the "!", and OpenCode does not.
# Each starts with its fixed text, which the search can skip ahead to.
_SPACED_SHELL = r"!`(?<!\S!`)([^`]+)"
_GLUED_SHELL = r"!`(?<=\S!`)([^`]+)`"
_FENCED_SHELL = r"(?s)```!(.+?)(?:```|\Z)"
# Each of those, and each `!{`, has one of these.
_ANY_SHELL = re.compile(r"!(?:[`{]|(?<=`!))")
_BRACES = re.compile(r"!\{|[{}]")
# Elsewhere, a `!{` at the end of a word is a Rust macro.
_COMMAND_FOLDER = re.compile(r"(?i)(?:^|/)(?:commands?|prompts)/")
# Frontmatter that spells none of these, even by an escape, defines no hook, server or remote agent.
_MAY_START_SOMETHING = re.compile(r"(?im)hook|mcp|agent_card|\\[xuU]|\\$")
_ONLY_PERMISSIONS: frozenset[GrantType] = frozenset(("permission",))
# An example in a description that is not quoted reads as these keys.
_DIALOGUE = ("Context", "user", "assistant", "User", "Assistant")
# A subagent of one of these names takes the place of the tool's own.
_BUILT_IN_AGENTS = ("general-purpose", "general", "explore", "plan", "build")

# An absent mode may mean anything from `default` to `auto`.
MODE = scale("plan", "dontAsk", "default", "acceptEdits", "auto", "bypassPermissions", absent=("default", "auto"))
_TELLING = {
    **ABOUT,
    **descriptive("model effort temperature argument-hint arguments when_to_use when-to-use compatibility examples"),
    **descriptive("short-description user-invocable hide-from-slash-command-tool paths globs applyTo alwaysApply"),
    **descriptive("created updated last_updated status source docs domain languages organization abstract"),
}
PROMPT = Shape(
    {
        **_TELLING,
        "metadata": Shape(_TELLING),
        **dict.fromkeys(("allowed-tools", "allowedTools"), tool_list(allow_list)),
        **dict.fromkeys(("disallowed-tools", "disallowedTools"), tool_list(deny_list)),
        **dict.fromkeys(("agent", "context", "shell"), permission()),
        "disable-model-invocation": permission(scale(True, False, absent=(False,))),
        "hooks": hooks,
        "mcpServers": servers,
    }
)
SUBAGENT = PROMPT.plus(
    {
        # Its own grant holds these.
        "tools": harmless,
        **descriptive("maxTurns"),
        # A skill brings its allowed tools and its hooks with it.
        "skills": tool_list(allow_list),
        "permissionMode": permission(MODE),
        **dict.fromkeys(("isolation", "memory", "background", "initialPrompt"), permission()),
        # A plugin's `agents/` is also read by Gemini CLI and by Copilot, which have these.
        **descriptive("kind display_name max_turns timeout_mins target"),
        **dict.fromkeys(("mcp_servers", "mcp-servers"), servers),
        **dict.fromkeys(("agents", "handoffs", "infer"), permission()),
        "agent_card_url": agent_card_url,
        "agent_card_json": agent_card_json,
        "auth": agent_login,
    }
)


def prompt(frontmatter: Handler = PROMPT, *, glued_shell: bool = False) -> Reader:
    """`glued_shell` is for a tool that also runs !`command` in the middle of a word."""

    def read(reading: Reading) -> None:
        read_markdown(reading, frontmatter, glued_shell=glued_shell)
        imports(reading.top(), reading.files.text(reading.path), glued=glued_shell)

    return read


def subagent(frontmatter: Handler = SUBAGENT) -> Reader:
    """A prompt that runs with tools of its own. `frontmatter` should leave `tools` to this reader."""

    def read(reading: Reading) -> None:
        header = read_markdown(reading, frontmatter, is_restricting=True)
        imports(reading.top(), reading.files.text(reading.path))
        name = reading.path.rpartition("/")[2].partition(".")[0]
        if header is None or (not header.value and name.lower() == "readme"):
            return
        definition = {"tools": tool_names(header.child("tools"))}
        own_name = str(header.value.get("name", name))
        if own_name != name:
            definition["name"] = own_name  # Settings and rules choose an agent by this name.
        is_built_in = own_name.lower() in _BUILT_IN_AGENTS
        if is_built_in:
            definition["replaces"] = own_name
        removal: Effect = "widened" if is_built_in else "narrowed"
        header.grant("subagent", name, definition, judges={"tools": only_list}, removal=removal)

    return read


def read_markdown(
    reading: Reading, frontmatter: Handler, *, glued_shell: bool = False, is_restricting: bool = False
) -> Member | None:
    """Returns the frontmatter, or `None` if the file cannot be read."""
    reading.is_prompt = True
    text = reading.text()
    if text is None:
        return None
    inline_shell(reading.top(), text, glued=glued_shell)
    block = _ANY_BLOCK.match(text)
    if block is None:
        return reading.top({})
    document = reading.files.document(reading.path, "md")
    reading.lines = document.line
    reading.members = as_object(document.data)
    header = reading.top(reading.members)
    is_doubtful = _is_doubtful(document, block[0])
    if is_doubtful:
        header = header._replace(value={key: value for key, value in header.value.items() if key not in _DIALOGUE})
    frontmatter(header)

    layout = header._replace(label=("(frontmatter)",), value=digest_of(block[0].encode(errors="replace")))
    is_restricting = is_restricting or any(_narrows(grant.definition, grant.is_restriction) for grant in reading.grants)
    if is_doubtful:
        could_grant = ANY_GRANT if _MAY_START_SOMETHING.search(block[0]) else _ONLY_PERMISSIONS
        layout.unreadable(
            "tools may read this frontmatter differently", could_grant, is_safe_to_remove=bool(header.value)
        )
    elif is_restricting and (document.findings or not _REGULAR_BLOCK.match(text)):
        layout._replace(value="irregular").unknown(
            "a strict tool may drop this frontmatter, and the limits in it", is_safe_to_remove=True
        )
    return header


def inline_shell(member: Member, text: str, *, glued: bool = False) -> None:
    """A grant for each command that runs when the prompt `text` is loaded."""
    if "!" not in text or not _ANY_SHELL.search(text):
        return
    files, path = member.reading.files, member.reading.path
    shapes = [_SPACED_SHELL, _FENCED_SHELL, *([_GLUED_SHELL] if glued else [])]
    commands = [command for shape in shapes for command in files.find_all(path, shape, text)]
    is_document = path.lower().endswith((".md", ".mdc")) and not _COMMAND_FOLDER.search(path)
    for command in braced_shell(text, glued=not is_document):
        files.charge(128 + len(command), path)
        commands.append(command)
    for command in dict.fromkeys(command.strip() for command in commands):
        member.grant("inline-shell", "shell", {"command": command}, commands=[[command]])


def braced_shell(text: str, *, glued: bool = True) -> Iterator[str]:
    """Each `!{command}`. Braces inside are balanced, and one that is never closed runs to the end."""
    depth = start = 0
    first = text.find("!{")
    for found in _BRACES.finditer(text, first) if first >= 0 else ():
        is_spaced = found.start() == 0 or text[found.start() - 1].isspace()
        if depth == 0 and found[0] == "!{" and (glued or is_spaced):
            depth, start = 1, found.end()
        elif depth > 0:
            depth += -1 if found[0] == "}" else 1
            if depth == 0:
                yield text[start : found.start()]
    if depth > 0:
        yield text[start:]


def _narrows(definition: object, is_restriction: bool) -> bool:
    return is_restriction and any(as_object(definition).values())


def _is_doubtful(document: Document, block: str) -> bool:
    if any(finding.code != UNQUOTED_TEXT for finding in document.findings):
        return True
    is_yaml_block = re.match(r"\s*---[ \t]*\n", block) is not None
    ends_early = re.search(r"(?m)^\.\.\.[ \t]*$", block) is not None
    return not is_yaml_block or ends_early or not isinstance(document.data, dict | None)


read_prompt = prompt()
# For a tool that is not known to need a space before the "!".
read_command = prompt(glued_shell=True)
read_subagent = subagent()
