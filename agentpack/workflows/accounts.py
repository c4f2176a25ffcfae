"""`login` and `logout`."""

from agentpack.core.context import Context
from agentpack.registry.credentials import Credentials, erase_credentials, store_credentials
from agentpack.registry.host import Host
from agentpack.registry.login_files import bare_host
from agentpack.registry.reference import parse_host
from agentpack.registry.transport import Transport


def login(registry: str, credentials: Credentials, context: Context) -> tuple[str, str, bool]:
    """Stores only what the registry accepts. Returns the host, where they went, and whether it asked for any."""
    host = parse_host(bare_host(registry))
    transport = Transport(Host(host, context, lambda: credentials), [])
    transport.require(transport.do_request(transport.url(f"{transport.api_host}/v2/")), (200,), "logging in")
    return host, store_credentials(host, credentials), transport.authenticator.header() is not None


def logout(registry: str) -> tuple[str, bool]:
    host = parse_host(bare_host(registry))
    return host, erase_credentials(host)
