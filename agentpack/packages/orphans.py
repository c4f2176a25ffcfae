"""Settings entries that start something from the store, although no package accounts for them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import as_object
from agentpack.frameworks.placement import Placement
from agentpack.frameworks.placing import settings_places
from agentpack.packages.editing import read_entry
from agentpack.packages.receipt import Key
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import read_settings


def find_orphans(scope: Scope, placements: Sequence[Placement], held: Collection[str]) -> Iterator[Finding]:
    """Git can put the lock back and leave a later release's entry. Nothing proves it ours, so it is only named."""
    wanted = {Key(setting.file, setting.key) for placement in placements for setting in placement.settings}
    for key, value in entries_into_store(scope):
        if key not in wanted and not any(starts_from(name, value) for name in held):
            message = f'"{key.parts[-1]}" starts something from the store, but no package asks for it'
            yield warning("install-drift", message, path=key.file, hint="delete it, unless it is your own")


def entries_into_store(scope: Scope) -> Iterator[tuple[Key, object]]:
    for file, parents in sorted(settings_places(is_user=scope.is_user).items()):
        # Another tool's file may be in any state.
        with suppress(CheckFailed, OSError):
            content = read_settings(scope.locate(file))
            if content is None or STORE_PATH.encode() not in content:
                continue
            for parent in sorted(parents):
                for name, value in as_object(read_entry(file, content, parent)).items():
                    if f"{STORE_PATH}/" in json.dumps(value, default=str):
                        yield Key(file, (*parent, name)), value


def starts_from(package: str, value: object) -> bool:
    """Whether an entry names this package's folder, or that of one of its plugins."""
    folder = re.escape(f"{STORE_PATH}/{package}")
    return re.search(rf"{folder}(?![\w.-])", json.dumps(value, default=str)) is not None
