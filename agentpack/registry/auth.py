"""Answers a registry's challenge: Basic, or a Bearer token that is renewed when it runs out."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote_plus, urlencode

from agentpack.core.errors import StorageError
from agentpack.core.hosts import host_of, is_loopback
from agentpack.core.jsondata import objects_in, parse_object
from agentpack.core.proxies import PROXY_HINT
from agentpack.registry.credentials import Credentials
from agentpack.registry.http import Connection, read_body, with_query

_LONGEST_LIFETIME = 86400
_DEFAULT_LIFETIME = 60
_WORD = r"[^\s,=\"]+"
_PARAMETER_OR_SCHEME = rf'({_WORD})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*)))?'
# What OAuth, Docker Hub, Quay and others call the reason.
_REASON_MEMBERS = ("error_description", "details", "detail", "message", "error")


class Denied(StorageError):
    """The registry or its token service wants another login."""


@dataclass(frozen=True)
class Challenge:
    # The parameters of a Bearer challenge whose realm was checked. `None` for Basic.
    bearer: dict[str, str] | None


class Login:
    """What holds for every repository of one host."""

    def __init__(self, find: Callable[[], Credentials | None]) -> None:
        self.credentials: Credentials | None = None
        self.failure: StorageError | None = None
        # The last challenge whose answer was accepted. Answering it in advance saves each repository a refusal.
        self.challenge: Challenge | None = None
        self._find = find
        self._lock = threading.Lock()
        self._looked = False
        self._secrets: set[str] = set()

    def look_up(self) -> None:
        with self._lock:
            if self._looked:
                return
            try:
                self.credentials = self._find()
            except StorageError as failure:
                self.failure = failure  # A broken helper must not block a public pull.
            self._looked = True
            if self.credentials:
                self._secrets |= {self.credentials.secret, self.credentials.basic}
                self._secrets.add(quote_plus(self.credentials.secret, errors="replace"))

    def keep_secret(self, token: str) -> None:
        with self._lock:
            self._secrets.add(token)

    def detail(self, body: bytes) -> str:
        """A server's reason, to end a message with. The server may repeat what it was sent."""
        text = reason_in(body)
        with self._lock:
            secrets = sorted(filter(None, self._secrets), key=len, reverse=True)
        for secret in secrets:
            text = text.replace(secret, "[redacted]")
        return f" ({text[:300]})" if text else ""


class Authenticator:
    """For one repository. Its header goes to the registry's origin; the password goes there or to its realm."""

    def __init__(
        self, host: str, scopes: list[str], connection: Connection, login: Login, *, anonymous_will_do: bool
    ) -> None:
        self._host, self._scopes, self._connection = host, scopes, connection
        self._login, self._anonymous_will_do = login, anonymous_will_do
        self._lock = threading.Lock()
        self._is_new = True
        self._challenge: Challenge | None = None
        self._header: str | None = None
        self._renew_at = float("inf")
        self._refusal: Denied | None = None

    def header(self) -> str | None:
        with self._lock:
            is_new, self._is_new = self._is_new, False
            if is_new and self._login.challenge:
                # This repository may have another token service, or need no login. Then its own answer tells.
                with suppress(StorageError):
                    self._meet(self._login.challenge)
            elif self._challenge and self._challenge.bearer and time.monotonic() >= self._renew_at:
                self._fetch_token(self._challenge.bearer)
            return self._header

    def answer(self, challenge: str, refused: str | None, *, over_tls: bool) -> bool:
        """Prepare a better header than `refused`. Returns whether there is one to try."""
        with self._lock:
            if self._header != refused:
                return True  # Another thread has renewed it.
            self._login.look_up()
            offered = parse_challenges(challenge)
            bearer = offered.get("bearer", {})
            if "realm" in bearer:
                self._check_realm(bearer.get("realm", ""), over_tls)
                self._scopes += [scope for scope in bearer.get("scope", "").split() if not self._has_scope(scope)]
                self._meet(Challenge(bearer))
                return True
            if "basic" in offered:
                self._meet(Challenge(bearer=None))
            elif offered and "bearer" not in offered:
                message = "it offers neither Basic nor Bearer, which are the logins that agentpack knows"
                raise Denied.of("registry-denied", message, path=self._host, hint="tell whoever runs the registry")
            return self._header != refused

    def note_accepted(self) -> None:
        self._login.challenge = self._challenge

    def renew_soon(self) -> None:
        """A token that runs out in the middle of a body shows only as a broken connection."""
        with self._lock:
            self._renew_at = 0

    def need_scope(self, scope: str) -> None:
        with self._lock:
            if scope not in self._scopes:
                self._scopes.append(scope)
                self._renew_at = 0

    def denied(self, detail: str = "", right: str | None = None) -> Denied:
        if self._refusal:
            return Denied(*self._refusal.findings)
        if self._login.failure:
            return Denied(*self._login.failure.findings)
        message = "the credentials were refused, or may not do this" if self._login.credentials else "it needs a login"
        hint = f"run `agentpack login {self._host}`, and check the repository's name and your rights in it"
        if right and self._login.credentials:
            hint += f"; this step needs the right to {right}"
        if self._connection.has_plain_proxy():
            hint += f"; if it was the proxy that refused, {PROXY_HINT}"
        return Denied.of("registry-denied", message + detail, path=self._host, hint=hint)

    def _meet(self, challenge: Challenge) -> None:
        credentials = self._login.credentials
        if challenge.bearer:
            self._fetch_token(challenge.bearer)
        elif credentials and not credentials.is_identity_token:
            self._header = f"Basic {credentials.basic}"
        self._challenge = challenge

    def _has_scope(self, scope: str) -> bool:
        resource, _, actions = scope.rpartition(":")
        held = (known.rpartition(":") for known in self._scopes)
        return any(name == resource and set(actions.split(",")) <= set(has.split(",")) for name, _, has in held)

    def _check_realm(self, realm: str, over_tls: bool) -> None:
        host = host_of(realm)
        is_local = host is not None and is_loopback(host) and is_loopback(self._host)
        is_plain_too = realm.startswith("http://") and (is_local or (not over_tls and not is_loopback(self._host)))
        if host is None or not (realm.startswith("https://") or is_plain_too):
            message = "its token service does not use HTTPS, so no credentials were sent"
            raise StorageError.of("registry-denied", message, path=self._host, hint="tell whoever runs the registry")

    def _fetch_token(self, bearer: dict[str, str]) -> None:
        try:
            token, lifetime = self._request_token(bearer, self._login.credentials)
        except Denied as refusal:
            if not (self._login.credentials and self._anonymous_will_do):
                raise
            # A stale login must not block a public pull. If the pull is not public, the first reason is the true one.
            self._refusal = refusal
            try:
                token, lifetime = self._request_token(bearer, None)
            except Denied:
                raise refusal from None
        self._login.keep_secret(token)
        self._header, self._renew_at = f"Bearer {token}", time.monotonic() + 0.8 * lifetime

    def _request_token(self, bearer: dict[str, str], credentials: Credentials | None) -> tuple[str, float]:
        realm = bearer["realm"]
        service = [("service", bearer["service"])] if "service" in bearer else []
        if credentials and credentials.is_identity_token:
            form = {"grant_type": "refresh_token", "refresh_token": credentials.secret, "client_id": "agentpack"}
            response = self._connection.send(
                "POST", realm, {}, form | dict(service) | {"scope": " ".join(self._scopes)}
            )
        else:
            query = urlencode([*service, *(("scope", scope) for scope in self._scopes)])
            headers = {"Authorization": f"Basic {credentials.basic}"} if credentials else {}
            response = self._connection.send("GET", with_query(realm, query), headers)
        body = read_body(response)
        if response.status_code in (400, 401, 403):
            raise self.denied(self._login.detail(body))
        try:
            answer = parse_object(body) if response.status_code == 200 else {}
        except ValueError:
            answer = {}
        token = answer.get("token") or answer.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            message = f"its token service answered {response.status_code} with no token"
            if response.status_code != 200:
                message += self._login.detail(body)
            raise StorageError.of("registry-failed", message, path=self._host, hint="tell whoever runs the registry")
        lifetime = answer.get("expires_in")
        if not isinstance(lifetime, int) or lifetime <= 0:
            return token, _DEFAULT_LIFETIME
        return token, min(lifetime, _LONGEST_LIFETIME)


def parse_challenges(header: str) -> dict[str, dict[str, str]]:
    """The parameters of each scheme in `WWW-Authenticate`. Names are in lower case; the first of a name counts."""
    challenges: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for found in re.finditer(_PARAMETER_OR_SCHEME, header):
        name, quoted, bare = found.groups()
        if quoted is not None:
            parameters.setdefault(name.lower(), re.sub(r"\\(.)", r"\1", quoted))
        elif bare is not None:
            parameters.setdefault(name.lower(), bare)
        else:
            parameters = {}
            challenges.setdefault(name.lower(), parameters)
    return challenges


def reason_in(body: bytes) -> str:
    """The reason that a server gives for a refusal, or "". It may repeat a secret that was sent."""
    try:
        answer = parse_object(body)
    except ValueError:
        text = body.decode(errors="replace").strip()
        is_sentence = "\n" not in text and not text.startswith(("<", "{", "["))
        return text if is_sentence else ""
    if problems := objects_in(answer.get("errors")):
        return "; ".join(str(problem.get("message") or problem.get("code")) for problem in problems)
    return next((answer[name] for name in _REASON_MEMBERS if isinstance(answer.get(name), str)), "")
