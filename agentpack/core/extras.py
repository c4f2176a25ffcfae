"""The optional dependencies. A plain install has none of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentpack.core.errors import UsageError


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Put the imports of that extra's packages in the block."""
    try:
        yield
    except ImportError:
        hint = f"run `pip install '.[{extra}]'` in agentpack's folder, with the Python that runs agentpack"
        raise UsageError.of("extra-missing", f"{purpose} needs agentpack[{extra}]", hint=hint) from None
