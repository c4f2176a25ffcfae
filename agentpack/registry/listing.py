"""The repositories below a prefix. Many hosted registries do not tell."""

from pathlib import Path

from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError
from agentpack.core.jsondata import texts_in
from agentpack.registry.host import shared_host
from agentpack.registry.reference import Reference
from agentpack.registry.transport import Transport


def repositories_below(prefix: Reference, context: Context) -> list[str] | None:
    """Their last parts. `None` if the registry has no such list, or refuses it."""
    if prefix.host is None:
        return sorted(marker.parent.name for marker in Path(prefix.repository).glob("*/oci-layout"))
    transport = Transport(shared_host(prefix.host, prefix.repository, context), ["registry:catalog:*"])
    try:
        first = transport.do_request(transport.url(f"{transport.api_host}/v2/_catalog"))
        pages = list(transport.pages(first, "listing repositories"))
    except AgentpackError:
        return None
    places = (name.rpartition("/") for page in pages for name in texts_in(page.get("repositories")))
    return sorted(name for parent, _, name in places if parent == prefix.repository.removesuffix("/"))
