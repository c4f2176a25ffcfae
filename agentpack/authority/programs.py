"""What a program looks like, and the lines in which one hands a file to an interpreter."""

import re

from agentpack.authority.release_files import ReleaseFiles
from agentpack.core.tree import Tree
from agentpack.frameworks.mentions import folders_above, words_in

_CODE_SUFFIXES = frozenset(
    (
        *("js", "cjs", "mjs", "jsx", "cjsx", "mjsx", "ts", "cts", "mts", "tsx", "ctsx", "mtsx"),
        *("py", "pyc", "pyw", "pyz", "pth", "ipynb", "rb", "pl", "pm", "php", "lua", "r", "awk", "tcl", "ex", "exs"),
        *("sh", "bash", "zsh", "fish", "ksh", "csh", "ps1", "psd1", "psm1", "bat", "cmd", "vbs", "applescript"),
        *("go", "rs", "java", "kt", "kts", "swift", "cs", "c", "cc", "cpp", "h", "mk", "gradle"),
        *("wasm", "jar", "so", "dylib", "dll", "exe", "node", "mcpb", "dxt"),
    )
)
_CODE_NAMES = ("makefile", "gnumakefile", "justfile", "dockerfile", "rakefile", "taskfile.yml", "taskfile.yaml")
_PROGRAM_STARTS = (b"#!", b"\xef\xbb\xbf#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")
_INTERPRETERS = r"(?:ba|z|da|k)?sh|python[0-9.]*|node|bun|deno|ruby|perl|php|pwsh|powershell|g?awk|osascript|uv run"
# In code, any file on such a line counts.
_INTERPRETING_LINE = re.compile(
    rf"(?<![\w.-])(?:{_INTERPRETERS}|source|eval|exec|execfile|xargs|pip3? install)(?![\w/-])|(?:^|[;&])\s*\. "
)
# In prose those words are common, so only a command's own argument counts.
_INTERPRETING_PHRASE = re.compile(
    rf"""(?m)(?:(?<![\w.-])(?:{_INTERPRETERS})|(?:^|[;&`])[ \t]{{0,40}}(?:source|\.)|install -r)"""
    r""" +(?:[-<][\w-]* +){0,8}"""
    r"""((?:"?\$\([^()\n]{1,100}\))?[^\s`;|&]{1,300})"""
    rf"|\bcat +([^\s`;|&]{{1,300}}) *\| *(?:{_INTERPRETERS})\b"
)


# Every such phrase lies in one line and holds one of these. Finding them is far quicker than the pattern.
_PHRASE_CLUES = (
    *("sh ", "python", "node ", "bun ", "deno ", "ruby ", "perl ", "php ", "shell ", "awk ", "osascript ", "uv run "),
    *("source ", "install -r ", "cat ", " . ", "\t. ", ";. ", "&. ", "`. ", "\n. "),
)


def looks_like_code(side: ReleaseFiles, path: str) -> bool:
    return has_code_name(side, path) or side.head(path).startswith(_PROGRAM_STARTS)


def has_code_name(side: ReleaseFiles, path: str) -> bool:
    """Quicker than `looks_like_code`, because it reads nothing."""
    return side.files[path].entry.executable or _is_named_as_code(path)


def is_program(tree: Tree, path: str) -> bool:
    """By its name or its first bytes."""
    return _is_named_as_code(path) or tree.head(path).startswith(_PROGRAM_STARTS)


def _is_named_as_code(path: str) -> bool:
    name = path.rpartition("/")[2].casefold()
    _, dot, suffix = name.rpartition(".")
    return name in _CODE_NAMES or (bool(dot) and suffix in _CODE_SUFFIXES)


def interpreted_by_prose(side: ReleaseFiles, path: str) -> set[str]:
    found = _INTERPRETING_PHRASE.finditer(_lines_with_a_clue(side.text(path)))
    words = {word for phrase in found for word in words_in(phrase[1] or phrase[2])}
    return side.mentions.files(words, folders_above(path))


def interpreted_by_code(side: ReleaseFiles, path: str) -> set[str]:
    """A prompt or a config that is named on such a line is more likely an argument, so it must follow the command."""
    text = side.text(path)
    if not _INTERPRETING_LINE.search(text) and "\n. " not in text and " . " not in text:
        return set()
    lines = [line for line in text.split("\n") if _INTERPRETING_LINE.search(line) and not is_comment(line)]
    named = side.mentions.files(words_in("\n".join(lines)), folders_above(path))
    return (named - side.granted.read_paths) | interpreted_by_prose(side, path)


def _lines_with_a_clue(text: str) -> str:
    text = "\n" + text
    lines = []
    for clue in _PHRASE_CLUES:
        at = text.find(clue)
        while at >= 0:
            end = text.find("\n", at + 1)
            if end < 0:
                end = len(text)
            lines.append(text[text.rfind("\n", 0, at + 1) + 1 : end])
            at = text.find(clue, end)
    return "\n".join(dict.fromkeys(lines))


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("# ", "// "))
