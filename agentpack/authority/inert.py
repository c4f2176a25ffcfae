"""The files that are proven inert, by their names. Whatever is not listed here is not."""

from typing import Literal

from agentpack.authority.side import Side
from agentpack.core.errors import CheckFailed
from agentpack.core.patterns import regex

# `prose` is inert only if its frontmatter and its text say nothing more, and `drawing` only without a script.
Form = Literal["prose", "drawing", "media", "data", "chore"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PROSE_ENDINGS = (".md", ".markdown", ".mdc", ".rst", ".adoc", "/.goosehints", "/.cursorrules", "/.windsurfrules")
_NOTICE = regex(r"(?:readme|licen[cs]e|notice|copying|authors|contributors|changelog|changes)(?:[-_][a-z0-9]+)?")
# Build tools and installers take their orders from these text files.
_ORDERS_IN_TEXT = regex(r"cmakelists|conanfile|meson_options|apt|packages|runtime|entry_points|.*(?:-dev|deps|reqs)")
_MEDIA = _words(
    "png jpg jpeg gif webp avif bmp ico icns tif tiff heic pdf ttf otf woff woff2 eot mp3 wav ogg oga opus "
    "flac m4a aac mp4 m4v mov webm mkv avi"
)
_DATA = _words(
    "md markdown txt rst csv tsv json jsonl ndjson yaml yml xml html htm parquet arrow avro sqlite sqlite3 db "
    "docx xlsx pptx odt ods epub rtf bin dat idx index faiss safetensors vtt srt"
)
_CHORES = _words(
    ".gitignore .gitattributes .gitkeep .keep .editorconfig .mailmap .agentpackignore .npmignore .dockerignore "
    ".prettierignore .eslintignore codeowners citation.cff"
)
_GITHUB_CHORES = regex(r"\.github/(?:funding\.yml|issue_template/[^/]+\.(?:md|ya?ml)|pull_request_template\.md)")
_SHAPES = _words(
    "svg g defs title desc metadata path rect circle ellipse line polyline polygon text tspan use symbol "
    "marker mask clippath pattern image style lineargradient radialgradient stop filter"
)

# Hidden folders and files of developers' tools. Any other one may be an agent tool's.
_DEVELOPER_TOOLS = regex(
    r"\.github/(?:workflows/(?!copilot)[^/]+\.ya?ml|dependabot\.yml|(?:scripts|actions)/.*)|\.(?:changeset|circleci)/.*"
    r"|(?:.*/)?\.(?:pre-commit-config|version-bump|prettierrc|eslintrc|markdownlint|yamllint|shellcheckrc|gitlab-ci)[^/]*"
    r"|\.gitmodules"
)
_LOADED_FOLDERS = _words(
    "hook hooks agent agents subagents command commands monitors policies rules output-styles mode modes prompts "
    "recipes extensions bin"
)
# Such as `com.github.copilot`.
_REVERSE_DOMAIN = regex(r"[a-z0-9-]+(?:\.[a-z0-9-]+){2,}")
_STEERING_FOLDER = regex(r"(?:^|/)(?:hooks?|monitors|policies|extensions)/")
_MAY_START = regex(rf"{_STEERING_FOLDER.pattern}|(?:^|/)(?:\.|[^/]+\.config\.\w+$)")
_CONFIG_SUFFIXES = (".json", ".jsonc", ".json5", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".env")
INSTRUCTION_FILES = ("agents.md", "claude.md", "gemini.md")


def inert_form(side: Side, path: str) -> Form | None:
    lowered = path.lower()
    name = lowered.rpartition("/")[2]
    stem, dot, suffix = name.rpartition(".")
    if not dot:
        stem, suffix = suffix, ""
    is_hidden = "/." in f"/{lowered}"
    if name in _CHORES or (lowered.startswith(".github/") and _GITHUB_CHORES.fullmatch(lowered)):
        return "chore"
    if suffix in _MEDIA:
        return "media"
    if suffix == "svg":
        return "drawing"
    if suffix == "txt" and _ORDERS_IN_TEXT.fullmatch(stem):
        return None
    if suffix in _DATA and not is_hidden and path.startswith(f"{side.root_of(path)}knowledge/"):
        return "data"
    if f"/{lowered}".endswith(_PROSE_ENDINGS) or (suffix in ("", "txt") and _NOTICE.fullmatch(stem)):
        return "prose"
    is_in_hidden_place = is_hidden and side.skill_of(path) in (None, "")
    if suffix == "txt" and not is_in_hidden_place and not _STEERING_FOLDER.search(lowered):
        return "prose"
    return None


def is_plain_drawing(side: Side, path: str) -> bool:
    """Whether an SVG holds shapes and nothing that a browser would run."""
    from xml.parsers import expat

    parser = expat.ParserCreate()
    parser.StartElementHandler = _require_shape
    parser.EntityDeclHandler = parser.ProcessingInstructionHandler = parser.AttlistDeclHandler = _refuse
    try:
        parser.Parse(side.tree.read(path), True)
    except (CheckFailed, expat.ExpatError, ValueError, LookupError):
        return False
    return True


def is_loaded_place(side: Side, path: str) -> bool:
    """Whether some agent tool, also one that agentpack does not know, may load a file that lies here."""
    lowered = path.lower()
    if _is_developer_tool(lowered):
        return False
    skill = side.skill_of(path)
    inside = lowered[len(skill or side.root_of(path)) :]
    *folders, name = inside.split("/")
    if name in INSTRUCTION_FILES or any(part.startswith(".") for part in (*folders, name)):
        return True
    if folders:
        return folders[0] in _LOADED_FOLDERS or (
            "." in folders[0] and _REVERSE_DOMAIN.fullmatch(folders[0]) is not None
        )
    return name.endswith(_CONFIG_SUFFIXES)


def is_hook_place(side: Side, path: str) -> bool:
    """Whether code that lies here may start by itself, for some tool."""
    lowered = path.lower()
    if not _MAY_START.search(lowered) or _is_developer_tool(lowered):
        return False
    skill = side.skill_of(path)
    inside = lowered[len(skill or side.root_of(path)) :]
    if skill is not None and "/." not in f"/{inside}":
        return inside.startswith("hooks/")
    return _MAY_START.match(inside) is not None or "/." in inside


def is_notice(path: str) -> bool:
    """A licence, a README or a tool's instructions, which code often speaks of and never runs."""
    name = path.rpartition("/")[2].lower()
    return name in INSTRUCTION_FILES or _NOTICE.fullmatch(name.partition(".")[0]) is not None


def _is_developer_tool(lowered: str) -> bool:
    return "/." in f"/{lowered}" and _DEVELOPER_TOOLS.fullmatch(lowered) is not None


def _require_shape(name: str, attributes: dict[str, str]) -> None:
    prefix, _, local = name.lower().rpartition(":")
    is_metadata = prefix in ("rdf", "dc", "cc", "sodipodi", "inkscape") and local not in ("script", "foreignobject")
    if not (local in _SHAPES or local.startswith("fe") or is_metadata):
        _refuse()
    for key, value in attributes.items():
        is_link = key.lower().endswith(("href", "src"))
        if key.lower().startswith("on") or (is_link and not value.startswith(("#", "data:image/png", "data:image/jp"))):
            _refuse()


def _refuse(*_: object) -> None:
    raise ValueError
