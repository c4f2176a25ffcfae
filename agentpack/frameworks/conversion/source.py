"""A subagent's, a command's or a rule's file, as the reader of its format gets it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import yaml

from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.parts import quoted
from agentpack.frameworks.variables import Untranslatable

Neutral = TypeVar("Neutral")

ROOT_VARIABLE = re.compile(r"\$\{(?:(?:CLAUDE_|CURSOR_|COPILOT_)?PLUGIN_ROOT|extensionPath)\}")
_FRONTMATTER = re.compile(r"\s*+---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
# It means the same in prose, in a shell's double quotes, in YAML and in TOML.
_PLAIN_FOLDER = re.compile(r"[\w ./:+-]+")


@dataclass(frozen=True)
class Source:
    name: str
    path: str
    # The tool whose format it is in.
    tool: str
    files: NativeFiles = field(compare=False)
    # It lies where a tool that loads the whole plugin finds it.
    is_in_plugin: bool = False
    # The package keeps it for that tool alone.
    is_private: bool = False
    # What stands for the plugin's root in its text: the package's folder, as the target tool reaches it.
    root: str = "."

    @property
    def header(self) -> JsonObject:
        """Its frontmatter, or all of a TOML file."""
        if self.path.endswith(".toml"):
            return self.files.data(self.path)
        data = self.files.document(self.path, "md").data
        return data if isinstance(data, dict) else {}

    @property
    def names_root(self) -> bool:
        return ROOT_VARIABLE.search(self.files.text(self.path)) is not None

    def member(self, key: str) -> str:
        value = self.header.get(key)
        return self.rooted(value).strip() if isinstance(value, str) else ""

    def text(self) -> str:
        text = self.files.text(self.path).replace("\r\n", "\n")
        if "\0" in text or not text.strip():
            raise Untranslatable("its file is empty, too large, or not plain text")
        return self.rooted(text)

    def body(self) -> str:
        text = self.text()
        block = _FRONTMATTER.match(text)
        return text[block.end() if block else 0 :].strip()

    def limit(self, key: str) -> object:
        """A member that restricts. One that is spelt in the frontmatter but was not read must not pass for absent."""
        text = self.text()
        if self.path.endswith(".toml"):
            is_read = self.path not in self.files.doubtful
        else:
            block = _FRONTMATTER.match(text)
            head = block[1] if block else text if text.lstrip().startswith(("---", "+++")) else ""
            spellings = re.findall(rf"""(?m)(?:^|^\{{.*?)["']?{re.escape(key)}["']?[ \t]*[:=]""", head)
            is_read = len(spellings) <= (key in self.header)
        if not is_read:
            raise Untranslatable(f"its {quoted(key)} cannot be read for certain")
        return self.header.get(key)

    def refuse_limits(self, *keys: str) -> None:
        for key in keys:
            if self.limit(key):
                raise Untranslatable(f"its {quoted(key)} limits it in a way that only its own tool can")

    def rooted(self, text: str) -> str:
        if ROOT_VARIABLE.search(text) and not _PLAIN_FOLDER.fullmatch(self.root):
            raise Untranslatable("it names the package's folder, whose path would not stay text there")
        return ROOT_VARIABLE.sub(lambda _: self.root, text)


@dataclass(frozen=True)
class Format(Generic[Neutral]):
    """How one tool keeps one kind of part."""

    # In a project.
    folders: tuple[str, ...]
    # The longest first.
    suffixes: tuple[str, ...]
    # Raises `Untranslatable`.
    read: Callable[[Source], Neutral]


def markdown(header: Mapping[str, object], body: str) -> str:
    """Members with no value are left out. There is always a block, so that no body can pass for one."""
    members = {key: value for key, value in header.items() if value is not None and value != ""}
    block = yaml.dump(members, Dumper=_Frontmatter, sort_keys=False, allow_unicode=True, width=1 << 30)
    return f"---\n{block if members else ''}---\n\n{body}\n"


class _Frontmatter(yaml.SafeDumper):
    """Tools read frontmatter line by line, and some end it at the first "---", wherever that stands."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        line = re.sub("-{3,}", "--", " ".join(text.split()))
        return self.represent_scalar("tag:yaml.org,2002:str", line)


_Frontmatter.add_representer(str, _Frontmatter.represent_text)
