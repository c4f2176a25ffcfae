"""Finds hooks, servers and monitors that cannot start from the files as they ship."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from agentpack.builder.command_paths import Role, UsedPath, used_paths
from agentpack.builder.selection import Selection
from agentpack.core.findings import Finding, warning
from agentpack.core.paths import normalise, parents
from agentpack.core.secrets import secret_in
from agentpack.core.text import shortened
from agentpack.frameworks.grants import Grant, Granted
from agentpack.frameworks.mentions import folders_above

_STARTED = {"hook": "hook", "mcp-server": "MCP server", "lsp-server": "language server", "monitor": "monitor"}
_UNDER_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::-[^{}]*)?\}|(\w+))(?:/(.*))?")
_PLUGIN_VARIABLE = re.compile(r"\w*PLUGIN_ROOT|extensionPath")
_PROJECT_VARIABLE = re.compile(r"(?:CLAUDE|GEMINI|CURSOR)_PROJECT_DIR|workspaceFolder")
_PLAIN_PATH = re.compile(r"(?![/~])[^$%{}*?\[:\\`\0\n]{0,1024}")
# A project's own settings. In a plugin's, the project is the user's, and none of it ships.
_PROJECT_SETTINGS = re.compile(r"(.*/)?\.(?:claude|codex|gemini|cursor|vscode|opencode|github(?!/plugin/))/")
# Whoever unpacks a project installs these.
_INSTALLED = frozenset(("node_modules", ".venv", "venv"))
_WINDOWS_PROGRAMS = (".cmd", ".bat", ".exe", ".ps1")
# ELF, Windows, and the kinds of Mach-O.
_BINARY_STARTS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_LONGEST_NAME = 80


class _Fault(NamedTuple):
    reason: str
    hint: str | None


def check_startup(selection: Selection, granted: Granted) -> list[Finding]:
    """One warning for each fault in each config file, however many of its hooks share it."""
    checker = _Checker(selection, granted)
    findings: dict[tuple[str, _Fault], Finding] = {}
    for grant in granted.grants:
        is_off = grant.definition.get("enabled") is False or grant.definition.get("disabled") is True
        if grant.type not in _STARTED or is_off:
            continue
        for fault in checker.faults(grant):
            message = (
                f'the {_STARTED[grant.type]} "{shortened(grant.name, _LONGEST_NAME)}" cannot start: {fault.reason}'
            )
            finding = warning("cannot-start", message, path=grant.source, line=grant.line, hint=fault.hint)
            if secret_in(f"{message} {fault.hint}"):
                finding = replace(finding, message=f"this {_STARTED[grant.type]} cannot start", hint=None)
            findings.setdefault((grant.source, fault), finding)
    return list(findings.values())


@dataclass
class _Checker:
    selection: Selection
    granted: Granted
    _file_faults: dict[tuple[str, Role], list[_Fault]] = field(default_factory=dict)

    def faults(self, grant: Grant) -> Iterator[_Fault]:
        for words in grant.commands:
            for used in used_paths([word.replace("${/}", "/") for word in words]):
                yield from self._of_path(grant, used)

    def _of_path(self, grant: Grant, used: UsedPath) -> list[_Fault]:
        rooted = _UNDER_VARIABLE.fullmatch(used.word)
        if rooted:
            relative = rooted[3] or ""
            folders = self._folders_for(rooted[1] or rooted[2], grant.source, relative)
        else:
            relative = used.word
            folders = self._working_folders(grant, used)
        if not folders or not _PLAIN_PATH.fullmatch(relative):
            return []
        paths = [normalise(posixpath.normpath(f"{folder}./{relative}")) for folder in folders]
        for path in paths:
            real = self.selection.tree.resolve(path)
            if real is not None:
                return self._of_file(real, used.role)
        return self._of_missing(paths, used.role, must_ship=rooted is not None)

    def _folders_for(self, variable: str, source: str, relative: str) -> list[str]:
        """What the variable may stand for, the likeliest first. Nothing, if that is not in the release."""
        project = _PROJECT_SETTINGS.match(source)
        if _PLUGIN_VARIABLE.fullmatch(variable) and not project and source != "SKILL.md":
            return self._plugin_folders(source)
        if _PROJECT_VARIABLE.fullmatch(variable) and project and _INSTALLED.isdisjoint(relative.split("/")):
            return [project[1] or ""]
        return []

    def _plugin_folders(self, source: str) -> list[str]:
        if source.endswith("marketplace.json"):
            return [load.target for load in self.granted.loads if load.source == source and load.name]
        above = folders_above(source)
        nearest = next(index for index, folder in enumerate(above) if folder in self.granted.roots)
        # A plugin needs no manifest, so its root may also be a folder between the two.
        return above[nearest::-1]

    def _working_folders(self, grant: Grant, used: UsedPath) -> list[str]:
        is_on_search_path = used.role == "program" and "/" not in used.word
        if is_on_search_path or used.is_after_cd or used.role == "argument":
            return []
        if grant.definition.get("cwd", ".") not in (".", "./") or not _INSTALLED.isdisjoint(used.word.split("/")):
            return []
        project = _PROJECT_SETTINGS.match(grant.source)
        if project:
            return [project[1] or ""]
        return self._plugin_folders(grant.source)

    def _of_missing(self, paths: list[str], role: Role, *, must_ship: bool) -> list[_Fault]:
        """A relative path that leads to nothing may mean a file of the user's."""
        for path in paths:
            spelling = self._spellings.get(path.casefold())
            if spelling is not None:
                return [_Fault(f'it names "{path}", which ships as "{spelling}"', "spell them alike: case matters")]
        if role == "argument":
            return []
        inside = [path for path in paths if not f"{path}/".startswith("../")]
        for path in inside:
            ignored = self.selection.ignored(f'"{path}"', path, path)
            if ignored is not None:
                return [_Fault(ignored.message, ignored.hint)]
        if not must_ship:
            return []
        if paths[0] not in inside:
            return [_Fault(f'"{paths[0]}" is outside the release', "move it into the project")]
        return [_Fault(f'"{paths[0]}" does not exist', "create it before the build, or correct the path")]

    def _of_file(self, path: str, role: Role) -> list[_Fault]:
        if role not in ("program", "shell-script") or path.lower().endswith(_WINDOWS_PROGRAMS):
            return []
        if (path, role) not in self._file_faults:
            self._file_faults[path, role] = list(self._read_faults(path, role))
        return self._file_faults[path, role]

    def _read_faults(self, path: str, role: Role) -> Iterator[_Fault]:
        file = self.selection.by_path.get(path)
        if file is None:
            yield _Fault(f'"{path or "."}" is a folder', "name the file to run")
            return
        start = next(file.chunks())
        if role == "program" and not file.executable:
            hint = "run `chmod +x` on it, or on Windows `git update-index --chmod=+x`"
            yield _Fault(f'"{path}" is not executable', hint)
        if start.startswith(_BINARY_STARTS):
            return
        if role == "program" and not start.startswith(b"#!"):
            yield _Fault(
                f'"{path}" does not begin with "#!"', "name its interpreter in its first line or in the command"
            )
            return
        first_line = start.partition(b"\n")[0]
        is_for_shell = role == "shell-script" or first_line.endswith(b"sh")
        if first_line.endswith(b"\r") or (is_for_shell and b"\r\n" in start):
            hint = 'save it with LF, and add "* text=auto eol=lf" to .gitattributes'
            yield _Fault(f'"{path}" has CRLF line ends', hint)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Each file and folder, by its path in folded case."""
        folders = {folder for path in self.selection.tree.paths for folder in parents(path)}
        return {path.casefold(): path for path in (*sorted(folders), *self.selection.tree.paths)}
