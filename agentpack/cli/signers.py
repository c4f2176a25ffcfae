"""The options that say who signs, and the signer that they come to."""

from typing import TYPE_CHECKING, TypedDict, Unpack

from agentpack.cli import options
from agentpack.cli.passwords import unlock

if TYPE_CHECKING:
    from agentpack.trust.methods.interfaces import Signer


class SignerFlags(TypedDict):
    key: str


signer_options = options.options(options.signing_key)


def open_signer(**flags: Unpack[SignerFlags]) -> "Signer":
    from agentpack.trust.methods.key import KeySigner

    return KeySigner(unlock(flags["key"]))


def signer_line(signer: "Signer") -> str:
    kind = "key" if signer.party.identity is None else "identity"
    return f"{kind}: {signer.party}"
