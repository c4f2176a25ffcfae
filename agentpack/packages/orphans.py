"""Settings entries that start something from the store, although no package accounts for them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import as_object
from agentpack.frameworks.placement import Placement
from agentpack.frameworks.placing import settings_places
from agentpack.packages.editing import read_entry
from agentpack.packages.scope import Scope
from agentpack.packages.settings_plan import read_settings


def find_orphans(scope: Scope, placements: Sequence[Placement]) -> Iterator[Finding]:
    """Git can put the lock back and leave a later release's entry. Nothing proves it ours, so it is only named."""
    wanted = {(setting.file, setting.key) for placement in placements for setting in placement.settings}
    for file, parents in sorted(settings_places(is_user=scope.is_user).items()):
        # Another tool's file may be in any state.
        with suppress(CheckFailed, OSError):
            content = read_settings(scope.locate(file))
            if content is None or STORE_PATH.encode() not in content:
                continue
            for parent in sorted(parents):
                for name, value in as_object(read_entry(file, content, parent)).items():
                    if (file, (*parent, name)) not in wanted and f"{STORE_PATH}/" in json.dumps(value, default=str):
                        message = f'"{name}" starts something from the store, but no package asks for it'
                        yield warning("install-drift", message, path=file, hint="delete it, unless it is your own")
