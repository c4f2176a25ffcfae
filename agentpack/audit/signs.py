"""The cues and the literal credentials in a file, or in one entry of a settings file."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agentpack.audit.disk import Disk
from agentpack.audit.items import Item, Sign, summary_of
from agentpack.authority.cues import find_cues
from agentpack.builder.scan import Hit, scan_file
from agentpack.core.reading import read_limited
from agentpack.core.secrets import REDACTED
from agentpack.frameworks.grants import Grant
from agentpack.frameworks.masking import in_words
from agentpack.frameworks.native import as_tools_read

_SCRIPT = re.compile(r"(?<![\w./-])(~/|\$\{?\w+\}?/)?([\w./-]{1,400}\.(?:sh|bash|zsh|py|js|mjs|cjs|ts|rb|ps1))\b")
_MEDIA = re.compile(r"(?i)\.(?:png|jpe?g|gif|webp|ico|mp[34]|mov|webm|wav|pdf|[ot]tf|woff2?)")


@dataclass
class Scanner:
    disk: Disk
    _hits: dict[Path, list[Hit]] = field(default_factory=dict)

    def add_file(self, item: Item, path: Path, *, with_cues: bool = True) -> None:
        if _MEDIA.fullmatch(path.suffix):
            return
        shown, hits = self.disk.shown(path), self.hits_in(path)
        credentials = [Sign(hit.what, shown, hit.line) for hit in hits if hit.code == "secret-found"]
        _add(item.credentials, credentials)
        if not with_cues:
            return
        _add(item.cues, [Sign(hit.code, shown, hit.line, hit.what) for hit in hits if hit.code == "hidden-text"])
        # The lines around a value may be what makes a secret of it.
        secret_lines = {credential.line for credential in credentials}
        with self.disk.noting(path, could_grant=False):
            for cue in find_cues(path.name, "", as_tools_read(path.name, read_limited(path))):
                _add(item.cues, [Sign(cue.name, shown, cue.line, REDACTED if cue.line in secret_lines else cue.text)])

    def add_grant(self, item: Item, grant: Grant, root: Path) -> None:
        """The cues in what it runs or sets, and in the scripts that it names."""
        if grant.is_restriction:
            return
        commands = "\n".join(" ".join(words) for words in grant.commands)
        names = dict.fromkeys(cue.name for cue in find_cues("", "", f"{commands}\n{in_words(grant.definition)}"))
        _add(item.cues, [Sign(name, grant.source, grant.line, summary_of(grant)) for name in names])
        for script in self._scripts_in(commands, root):
            self.add_file(item, script)

    def hits_in(self, path: Path) -> list[Hit]:
        if path not in self._hits:
            self._hits[path] = []
            with self.disk.noting(path, could_grant=False):
                self._hits[path] = scan_file(path.name, [read_limited(path)])
        return self._hits[path]

    def _scripts_in(self, commands: str, root: Path) -> Iterator[Path]:
        for start, name in _SCRIPT.findall(commands.replace('"', "")):
            # Any other variable before a path stands for the project or the plugin.
            base = self.disk.home if start in ("~/", "$HOME/", "${HOME}/") else root
            if self.disk.is_file(base / name):
                yield base / name


def secrets_in_entry(grant: Grant) -> list[Hit]:
    """By the entry alone, since a line cannot tell whose it is in a file that has only one."""
    entry = {"mcpServers": {grant.name: grant.definition}} if grant.type == "mcp-server" else grant.definition
    text = json.dumps(entry, indent=2, ensure_ascii=False, default=str)
    return [hit for hit in scan_file(".mcp.json", [text.encode(errors="replace")]) if hit.code == "secret-found"]


def _add(signs: list[Sign], more: list[Sign]) -> None:
    signs += [sign for sign in dict.fromkeys(more) if sign not in signs]
