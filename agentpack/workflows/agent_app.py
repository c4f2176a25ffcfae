"""Opens an `APP.md` pack for the `app` commands, which look at the folder as it is, ignored files too."""

from pathlib import Path

from agentpack.builder.selection import Selection
from agentpack.core.errors import raise_on_errors
from agentpack.manifests.app_md.pack import Pack, read_pack


def open_pack(folder: Path) -> Pack:
    pack = read_pack(Selection(folder, honour_ignores=False).tree)
    raise_on_errors(pack.findings)
    return pack
