"""Where a keyless signer's OpenID Connect token comes from. It is a secret, so no message here quotes it."""

import os
import re
import sys
from contextlib import redirect_stdout
from urllib.parse import urlsplit

import urllib3
from jwt import ExpiredSignatureError, InvalidAudienceError
from sigstore.errors import Error
from sigstore.models import ClientTrustConfig
from sigstore.oidc import IdentityError, IdentityToken, IssuerError, detect_credential

from agentpack.core.errors import AgentpackError, StorageError, UsageError, disk_errors
from agentpack.core.reading import is_stream, read_given
from agentpack.trust.sigstore_connections import Connection, LoginService

_CI_TIMEOUT = 30
_WAYS_TO_GET_ONE = (
    "in GitHub Actions, give the job `permissions: id-token: write`; elsewhere, pass --identity-token FILE or env:NAME"
)


class TokenSource:
    def __init__(self, given: str | None, may_open_browser: bool) -> None:
        """`given` is a file, a pipe or `env:NAME`. Without it, the CI system is asked, and then the user."""
        self.given = given
        self.may_open_browser = may_open_browser
        self._piped: str | None = None

    def fetch(self, config: ClientTrustConfig) -> IdentityToken:
        """Each call starts afresh, since a token lasts for minutes and some systems replace its file."""
        if self.given is not None and is_stream(self.given):
            self._piped = self._piped or _read(self.given)
            return _parse(self._piped)
        if self.given is not None:
            return _parse(_read(self.given))
        from_ci = _ask_ci()
        if from_ci is not None:
            return _parse(from_ci)
        if self.may_open_browser:
            return _log_in(config)
        message = "there is no identity to sign with: no CI system offers one, and there is no terminal to log in from"
        raise UsageError.of("identity-missing", message, hint=_WAYS_TO_GET_ONE)


def _read(source: str) -> str:
    if re.fullmatch(r"env:[A-Za-z_]\w{0,60}", source):
        name = source.removeprefix("env:")
        if not os.environ.get(name):
            raise UsageError.of("identity-missing", f"the variable {name} is not set", hint="put the token in it")
        return os.environ[name]
    if not os.path.isfile(source) and not is_stream(source):
        # It is not shown, as someone may have passed the token itself.
        hint = "give a file or env:NAME, never the token itself"
        raise UsageError.of("identity-missing", "there is no such identity token file", hint=hint)
    with disk_errors():
        return read_given(source).decode(errors="replace")


def _ask_ci() -> str | None:
    try:
        return _ask_github() if os.environ.get("GITHUB_ACTIONS") else detect_credential()
    except AgentpackError:
        raise
    except Exception:
        # The library's message can quote the service's answer.
        message = "the CI system gave no identity token"
        raise UsageError.of("identity-missing", message, hint=_WAYS_TO_GET_ONE) from None


def _ask_github() -> str:
    """The library would ask without the proxy."""
    address = urlsplit(os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"])
    url = address._replace(query=f"{address.query}&audience=sigstore".removeprefix("&")).geturl()
    headers = {"Authorization": f"bearer {os.environ['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"}
    connection = Connection("GitHub's token service", urllib3.PoolManager(timeout=_CI_TIMEOUT))
    return str(connection.request("GET", url, headers=headers).json()["value"])


def _parse(text: str) -> IdentityToken:
    try:
        return IdentityToken(text.strip())
    except IdentityError as failure:
        cause = failure.__cause__
        is_out_of_date = isinstance(cause, ExpiredSignatureError) or "validity period" in str(failure)
    if is_out_of_date:
        message = "the identity token has expired, or is not valid yet"
        raise UsageError.of("token-expired", message, hint="get a new token, and check this machine's clock")
    message = "the identity token is not an OpenID Connect token with the usual claims"
    if isinstance(cause, InvalidAudienceError):
        message = "the identity token was made for another audience"
    raise UsageError.of("token-invalid", message, hint='ask the issuer for an ID token with the audience "sigstore"')


def _log_in(config: ClientTrustConfig) -> IdentityToken:
    try:
        url = config.signing_config.get_oidc_url()
    except Error:
        message = "there is no identity to sign with, and the Sigstore config names no service to log in to"
        raise UsageError.of("identity-missing", message, hint=_WAYS_TO_GET_ONE) from None
    try:
        # The library prompts on standard output, which is for results.
        with redirect_stdout(sys.stderr):
            return LoginService(url).identity_token()
    except (IdentityError, KeyError, ValueError, EOFError):
        raise StorageError.of("token-refused", f"the login at {url} gave no identity", hint="try again") from None
    except (Error, IssuerError):
        message = f"the login service at {url} does not answer"
        raise StorageError.of("sigstore-unreachable", message, hint="check the network, then try again") from None
