"""The plugins that a release pins, and those that they pin in turn."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentpack.bundle.facts import Pin
from agentpack.core.errors import AgentpackError, CheckFailed
from agentpack.core.text import shortened
from agentpack.core.tree import Tree
from agentpack.packages.wanted import check_name
from agentpack.trust.verification import Intact

_MOST_PLUGINS = 64


class Plugin(NamedTuple):
    """One that a package's release pins. It is stored beside the package, under a name that starts with that one's."""

    name: str
    pin: Pin
    release: Intact
    is_in_place: bool


def walk_plugins(
    name: str, release: Intact, open_plugin: Callable[[str, Pin, Tree], Plugin | None]
) -> Iterator[Plugin]:
    pending = [(name, release)]
    count = 0
    while pending:
        parent_name, parent = pending.pop()
        for pin in parent.contents.record.facts.plugins:
            count += 1
            if count > _MOST_PLUGINS:
                raise CheckFailed.of("limit-exceeded", f"this release pins more than {_MOST_PLUGINS} plugins")
            inner_name = f"{parent_name}+{_plugin_name(pin)}"
            plugin = open_plugin(inner_name, pin, parent.contents.tree)
            if plugin is not None:
                yield plugin
                pending.append((inner_name, plugin.release))


def _plugin_name(pin: Pin) -> str:
    try:
        check_name(pin.name)
    except AgentpackError:
        message = f'the plugin name "{shortened(pin.name, 80)}" cannot name a folder'
        raise CheckFailed.of("path-unsafe", message, hint="ask the publisher to rename it") from None
    return pin.name
