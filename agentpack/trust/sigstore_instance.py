"""The Sigstore instance that a keyless signer uses: the public one, or the one in a client trust config."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agentpack.core.errors import UsageError, disk_errors
from agentpack.core.extras import needing_extra
from agentpack.core.jsondata import leaves, parse_object
from agentpack.core.reading import read_given
from agentpack.core.text import shortened
from agentpack.trust.trusted_roots import PUBLIC_REPOSITORY, repository_failure, root_text

if TYPE_CHECKING:
    from sigstore.models import ClientTrustConfig

# The staging instance's logs are as public as the real one's.
_PUBLIC_HOST = re.compile(r"sigst(ore|age)\.dev\b", re.IGNORECASE)


class Instance(NamedTuple):
    # `None` stands for the public instance, whose config has to be fetched.
    config: "ClientTrustConfig | None"
    is_public: bool

    def fetch_config(self) -> "ClientTrustConfig":
        from sigstore.errors import Error
        from sigstore.models import ClientTrustConfig
        from tuf.api.exceptions import DownloadError, RepositoryError

        if self.config is not None:
            return self.config
        with disk_errors():
            try:
                return ClientTrustConfig.from_tuf(PUBLIC_REPOSITORY)
            except (Error, DownloadError, RepositoryError) as cause:
                message = f"Sigstore's configuration could not be fetched from {PUBLIC_REPOSITORY}"
                hint = "check the network and the clock; for a private instance, give --sigstore-config"
                raise repository_failure(cause, message, hint) from None


def choose_instance(config_file: Path | None) -> Instance:
    """It makes no request, so the user can be asked first."""
    with needing_extra("keyless", "keyless signing"):
        from sigstore.errors import Error
        from sigstore.models import ClientTrustConfig
        from sigstore.sign import SigningContext

    if config_file is None:
        return Instance(None, is_public=True)
    with disk_errors():
        data = read_given(config_file)
    try:
        document = parse_object(data)
        if "trustedRoot" not in document or "signingConfig" not in document:
            raise ValueError("it needs a trustedRoot and a signingConfig")
        root_text(document["trustedRoot"])
        config = ClientTrustConfig.from_json(data.decode())
        SigningContext.from_trust_config(config)
    except (ValueError, Error) as cause:
        # The rest of a schema error quotes the file.
        reason = shortened("; ".join(str(cause).splitlines()[:2]), 200)
        hint = "give the client trust config of your Sigstore instance, with a signing config of version 0.2"
        message = f"this is not a client trust config: {reason}"
        raise UsageError.of("sigstore-config-invalid", message, path=str(config_file), hint=hint) from None
    return Instance(config, any(_PUBLIC_HOST.search(str(value)) for _, value in leaves(document)))
