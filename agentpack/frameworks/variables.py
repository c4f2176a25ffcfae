"""Reads and writes references to variables, as each tool spells them. No variable's value is ever looked up."""

import re
from typing import NamedTuple


class Untranslatable(Exception):
    """Its argument says why, and never holds a value from the server's definition."""


class Variable(NamedTuple):
    name: str
    default: str | None = None


class PackageRoot(NamedTuple):
    """Stands for the package's folder."""


class PackageData(NamedTuple):
    """Stands for a folder in which the package keeps its data, across updates."""


Piece = str | Variable | PackageRoot | PackageData
Text = tuple[Piece, ...]


class Syntax(NamedTuple):
    # Matches all that the tool would replace, whether or not agentpack understands it.
    replaced: re.Pattern[str]
    # The spellings that agentpack understands. Each has a group `name`, and may have `default`.
    understood: tuple[re.Pattern[str], ...] = ()
    # How to write a variable, and one with a default. `None` where the tool has no way.
    plain: str | None = None
    with_default: str | None = None


VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_NAME = rf"(?P<name>{VARIABLE_NAME.pattern})"
_BRACED = re.compile(rf"\$\{{{_NAME}(?::-(?P<default>[^${{}}]*))?\}}")
_ANY_BRACED = r"\$\{[^}]*\}?"

NO_VARIABLES = Syntax(re.compile(r"(?!)"))
BRACES = Syntax(re.compile(_ANY_BRACED), (_BRACED,), "${%s}", "${%s:-%s}")
SHELL = Syntax(re.compile(rf"{_ANY_BRACED}|\$\w+"), (_BRACED, re.compile(rf"\${_NAME}")), "${%s}", "${%s:-%s}")
EDITOR = Syntax(re.compile(_ANY_BRACED), (re.compile(rf"\$\{{env:{_NAME}\}}"),), "${env:%s}")
# Agent Plugins fills in these two, and any other stays text.
PLUGIN_FOLDERS = Syntax(re.compile(r"\$\{PLUGIN_(?:ROOT|DATA)\}"))
OPENCODE = Syntax(re.compile(r"\{(?:env|file):[^}]*\}?"), (re.compile(rf"\{{env:{_NAME}\}}"),), "{env:%s}")

_ROOTS = ("${CLAUDE_PLUGIN_ROOT}", "${PLUGIN_ROOT}", "${CURSOR_PLUGIN_ROOT}", "${extensionPath}")
_SEPARATORS = ("${/}", "${pathSeparator}")
# One tool sets these for its plugins. In another they would be empty.
_TOOLS_OWN = re.compile(r"\w*PLUGIN_(?:ROOT|DATA)|\w+_PROJECT_DIR|CLAUDE_SKILL_DIR|extensionPath|workspace\w+|userHome")
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")


def read_text(value: object, syntax: Syntax) -> Text:
    if not isinstance(value, str) or _UNWRITABLE.search(value):
        raise Untranslatable("it has a value that is not text")
    pieces: list[Piece] = []
    position = 0
    for found in syntax.replaced.finditer(value):
        pieces += [value[position : found.start()], _reference(found[0], syntax)]
        position = found.end()
    pieces.append(value[position:])
    return tuple(piece for piece in pieces if piece != "")


def _reference(spelling: str, syntax: Syntax) -> Piece:
    if spelling in _ROOTS:
        return PackageRoot()
    if spelling in ("${CLAUDE_PLUGIN_DATA}", "${PLUGIN_DATA}"):
        return PackageData()
    if spelling in _SEPARATORS:
        return "/"
    for pattern in syntax.understood:
        found = pattern.fullmatch(spelling)
        if found is None:
            continue
        if _TOOLS_OWN.fullmatch(found["name"]):
            raise Untranslatable(f"it uses {found['name']}, which is set only by the tool that it was written for")
        return Variable(found["name"], found.groupdict().get("default"))
    raise Untranslatable("it uses a placeholder that agentpack cannot translate")


def write_text(text: Text, syntax: Syntax, root: str | None = None, root_prefix: str = "") -> str:
    """`root` is the package's folder, or `None` where a folder makes no sense. `root_prefix` is written unchecked."""
    written = literal = ""
    for piece in text:
        if isinstance(piece, Variable):
            written += _spelling(piece, syntax)
        elif isinstance(piece, str):
            written += piece
            literal += piece
        elif isinstance(piece, PackageData):
            raise Untranslatable("it names the plugin's folder for data, which this tool does not have")
        elif root is None:
            raise Untranslatable("it names the package's folder in an address or a header")
        elif root.startswith(".") and written and written[-1] not in "= \"'":
            raise Untranslatable("it needs the package's absolute path, which a project's files do not hold")
        else:
            written += root_prefix + root.removeprefix("./") if root_prefix else root
            literal += root
    # An empty variable joins the text around it, and OpenCode then reads that text for placeholders again.
    may_form_placeholder = syntax is OPENCODE and "{" in literal and written != literal
    has_loose_dollar = any(isinstance(piece, str) and piece.endswith("$") for piece in text[:-1])
    if may_form_placeholder or has_loose_dollar or syntax.replaced.search(literal):
        raise Untranslatable("it holds plain text that this tool would take for a variable")
    return written


def _spelling(variable: Variable, syntax: Syntax) -> str:
    if syntax.plain is None:
        raise Untranslatable(f"this tool cannot fill in {variable.name} at that place")
    if variable.default is not None and syntax.with_default is not None:
        return syntax.with_default % variable
    if variable.default:
        raise Untranslatable(f"this tool cannot give {variable.name} a default")
    return syntax.plain % variable.name


def sole_variable(text: Text) -> str | None:
    """The variable's name, if the text is one variable and nothing else. An empty default counts as none."""
    if len(text) == 1 and isinstance(text[0], Variable) and not text[0].default:
        return text[0].name
    return None
