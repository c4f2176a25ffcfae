"""What a file is taken for, by its name and its place. This orders a review and serves the level `grants`.

Nothing here lets a change pass the default level; only `exemptions.py` does.
"""

import re
from typing import Literal

from agentpack.authority.release_files import ReleaseFiles

FileType = Literal["prose", "media", "data", "chore"]

INSTRUCTION_FILES = ("agents.md", "claude.md", "gemini.md")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PROSE_ENDINGS = (
    *(".md", ".mdx", ".markdown", ".mdc", ".rst", ".adoc"),
    *("/.goosehints", "/.cursorrules", "/.windsurfrules"),
)
_NOTICE = re.compile(
    r"(?:readme|licen[cs]e|notice|copying|authors|contributors|changelog|changes)(?:[-_][a-z0-9]+)?(?:\.txt)?"
)
_MEDIA = _words(
    "png jpg jpeg gif webp avif bmp ico icns tif tiff heic svg pdf ttf otf woff woff2 eot mp3 wav ogg oga opus "
    "flac m4a aac mp4 m4v mov webm mkv avi"
)
_DATA = _words(
    "txt csv tsv json jsonl ndjson yaml yml xml xsd html htm css dot parquet arrow avro sqlite sqlite3 db "
    "docx xlsx pptx odt ods epub rtf bin dat idx index faiss safetensors vtt srt"
)
_CHORES = _words(
    ".gitignore .gitattributes .gitkeep .keep .editorconfig .mailmap .agentpackignore .npmignore .dockerignore "
    ".prettierignore .eslintignore codeowners citation.cff"
)
# Hidden folders and files of developers' tools. Any other one may be an agent tool's.
_DEVELOPER_TOOLS = re.compile(
    r"\.github/(?:workflows/(?!copilot)[^/]+\.ya?ml|(?:dependabot|funding)\.yml|pull_request_template\.md"
    r"|(?:scripts|actions|issue_template)/.*)|\.(?:changeset|circleci)/.*|\.gitmodules"
    r"|(?:.*/)?\.(?:pre-commit-config|version-bump|prettierrc|eslintrc|markdownlint|yamllint|shellcheckrc|gitlab-ci)[^/]*"
)
_LOADED_FOLDERS = _words(
    "hook hooks agent agents subagents command commands monitors policies rules output-styles mode modes prompts "
    "recipes extensions bin"
)
# Such as `com.github.copilot`.
_REVERSE_DOMAIN = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+){2,}")
_STEERING_FOLDER = re.compile(r"(?:^|/)(?:hooks?|monitors|policies|extensions)/")
_MAY_START = re.compile(rf"{_STEERING_FOLDER.pattern}|(?:^|/)(?:\.|[^/]+\.config\.\w+$)")
_CONFIG_SUFFIXES = (".json", ".jsonc", ".json5", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".env")


def file_type(side: ReleaseFiles, path: str) -> FileType | None:
    lowered = path.lower()
    name = lowered.rpartition("/")[2]
    suffix = name.rpartition(".")[2] if "." in name else ""
    if name in _CHORES:
        return "chore"
    if f"/{lowered}".endswith(_PROSE_ENDINGS) or _NOTICE.fullmatch(name):
        return "prose"
    if suffix == "txt":
        # In these places, a text file is more likely a list of rules.
        is_in_hidden_place = "/." in f"/{lowered}" and side.skill_of(path) in (None, "")
        return "data" if is_in_hidden_place or _STEERING_FOLDER.search(lowered) else "prose"
    if suffix in _MEDIA:
        return "media"
    return "data" if suffix in _DATA else None


def is_loaded_place(side: ReleaseFiles, path: str) -> bool:
    """Whether some agent tool, also one that agentpack does not know, may load a file that lies here."""
    lowered = path.lower()
    if _DEVELOPER_TOOLS.fullmatch(lowered):
        return False
    *folders, name = _inside_its_home(side, path).split("/")
    if name in INSTRUCTION_FILES or any(part.startswith(".") for part in (*folders, name)):
        return True
    if folders:
        return folders[0] in _LOADED_FOLDERS or _REVERSE_DOMAIN.fullmatch(folders[0]) is not None
    return name.endswith(_CONFIG_SUFFIXES)


def is_hook_place(side: ReleaseFiles, path: str) -> bool:
    """Whether code that lies here may start by itself, for some tool."""
    lowered = path.lower()
    if not _MAY_START.search(lowered) or _DEVELOPER_TOOLS.fullmatch(lowered):
        return False
    inside = _inside_its_home(side, path)
    if side.skill_of(path) is not None and "/." not in f"/{inside}":
        return inside.startswith("hooks/")
    return _MAY_START.match(inside) is not None or "/." in inside


def _inside_its_home(side: ReleaseFiles, path: str) -> str:
    """In lower case, from the folder of its skill, or else of its plugin or project."""
    return path[len(side.skill_of(path) or side.root_of(path)) :].lower()
