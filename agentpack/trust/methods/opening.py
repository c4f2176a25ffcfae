"""From what `--key` names to a key that can sign."""

from collections.abc import Callable

from agentpack.trust.keys import KeySource, SigningKey, load_private_key

Password = str | Callable[[], str | None] | None


def open_key(source: KeySource, password: Password = None) -> SigningKey:
    return load_private_key(source, password)
