"""Opens the store that a reference names."""

from agentpack.core.context import Context
from agentpack.registry.layout import LayoutStore
from agentpack.registry.reference import Reference
from agentpack.registry.remote import RemoteStore
from agentpack.registry.store import Store


def open_store(reference: Reference, context: Context, *, writing: bool = False) -> Store:
    if reference.host is None:
        return LayoutStore(reference, writing=writing)

    return RemoteStore(reference, context, writing=writing)
