"""The `oras` client with its request and upload code replaced.

Its own versions have no timeouts, never renew a token, hold a whole blob in memory and send credentials to other
origins. Its `push` and `pull` are never called: they change manifests and check no digest.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urljoin

import requests
from oras.container import Container
from oras.provider import Registry

from agentpack.core import limits
from agentpack.core.errors import StorageError, disk_errors
from agentpack.core.jsondata import dig, objects_in, parse_object
from agentpack.registry.host import Host
from agentpack.registry.http import (
    TransientError,
    origin_of,
    read_body,
    with_query,
    with_retries,
)
from agentpack.registry.store import Blob

_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Reply:
    status_code: int
    headers: requests.structures.CaseInsensitiveDict[str]
    body: bytes
    url: str
    next_page: str | None


class Repository(Container):  # type: ignore[misc]
    """`oras` builds its URLs from this. Its parser takes `localhost/a/b` for Docker Hub, so it is given the parts."""

    def parse(self, name: str) -> None:
        self.repository, self.namespace, self.tag, self.digest = name, None, None, None


class Transport(Registry):  # type: ignore[misc]
    def __init__(self, host: Host, scopes: list[str], *, anonymous_will_do: bool = False) -> None:
        # The base class's constructor would only make a session and a login of its own, and those are the host's.
        self._host = host
        self.api_host = host.api_host
        self.authenticator = host.authenticator(scopes, anonymous_will_do=anonymous_will_do)

    @property
    def prefix(self) -> str:
        return self._host.scheme

    def url(self, without_scheme: str) -> str:
        return f"{self.prefix}://{without_scheme}"

    def do_request(
        self, url: str, method: str = "GET", data: bytes | None = None, headers: dict[str, str] | None = None
    ) -> Reply:
        """A whole, bounded reply, with retries. Every status but a refusal is the caller's to judge."""
        return with_retries(lambda: self._reply(self.open(method, url, headers, data)))

    def put_upload(self, blob: Blob, repository: Repository, mount_from: str | None = None) -> bool:
        """One streamed PUT, restarted from the POST if it breaks. Returns `False` if a mount made it needless."""
        mount = f"?mount={blob.digest}&from={quote(mount_from)}" if mount_from else ""

        def attempt() -> bool:
            opened = self._reply(self.open("POST", self.url(repository.upload_blob_url()) + mount))
            self.require(opened, (201, 202), "starting an upload")
            # Some registries answer 201 for a new upload too, so only the blob's presence proves a mount.
            if mount and opened.status_code == 201 and self.blob_exists({"digest": blob.digest}, repository):
                return False
            location = self._follow(opened.url, opened.headers.get("Location", ""))
            target = with_query(location, f"digest={quote(blob.digest)}")
            try:
                sent = self._reply(self.open("PUT", target, {"Content-Type": "application/octet-stream"}, _Body(blob)))
            except TransientError:
                self.authenticator.renew_soon()
                raise
            if sent.status_code == 404:
                raise TransientError(self.api_host, "it lost the upload")
            self.require(sent, (200, 201, 202, 204), "uploading a blob")
            return True

        return with_retries(attempt)

    def pages(self, first: Reply, what: str, headers: dict[str, str] | None = None) -> Iterator[dict[str, Any]]:
        reply, seen = first, {first.url}
        while True:
            self.require(reply, (200,), what)
            try:
                yield parse_object(reply.body)
            except ValueError:
                raise self.failure(f"{what} gave something that is not JSON") from None
            if reply.next_page is None:
                return
            url = self._follow(reply.url, reply.next_page)
            if url in seen:
                return
            seen.add(url)
            limits.PAGES.check(len(seen), self.api_host)
            reply = self.do_request(url, headers=headers)

    def open(self, method: str, url: str, headers: dict[str, str] | None = None, data: Any = None) -> requests.Response:
        """One attempt, with its challenges answered and its redirects followed. The body is left to be read."""
        challenges = redirects = 0
        while True:
            is_home = origin_of(url) == origin_of(self.url(self.api_host))
            authorization = self.authenticator.header() if is_home else None
            sent = dict(headers or {})
            if authorization:
                sent["Authorization"] = authorization
            response = self._host.send(method, url, sent, data)
            if response is None:
                url = "https" + url.removeprefix("http")
            elif response.status_code in _REDIRECTS and redirects < _MOST_REDIRECTS:
                response.close()
                url, redirects = self._follow(url, response.headers.get("Location", "")), redirects + 1
            elif response.status_code not in (401, 403) or not is_home:
                if authorization:
                    self.authenticator.note_accepted()
                return response
            else:
                detail = self._detail(self._reply(response))
                challenge, challenges = response.headers.get("WWW-Authenticate", ""), challenges + 1
                over_tls = self.prefix == "https"
                if challenges > 2 or not self.authenticator.answer(challenge, authorization, over_tls=over_tls):
                    raise self.authenticator.denied(detail)
                if isinstance(data, _Body):
                    raise TransientError(self.api_host, "the token ran out during an upload")

    def require(self, reply: Reply, statuses: Collection[int], what: str) -> None:
        if reply.status_code not in statuses:
            raise self.failure(f"{what} failed with status {reply.status_code}{self._detail(reply)}")

    def failure(
        self, message: str, hint: str = "check the reference, or tell whoever runs the registry"
    ) -> StorageError:
        return StorageError.of("registry-failed", message, path=self.api_host, hint=hint)

    def _follow(self, base: str, location: str) -> str:
        try:
            url = urljoin(base, location)
        except ValueError:
            url = ""
        if not location or not url.startswith(("https://", f"{self.prefix}://")):
            raise self.failure("it pointed to no address, or to one without HTTPS")
        return url

    def _reply(self, response: requests.Response) -> Reply:
        body = read_body(response)
        return Reply(response.status_code, response.headers, body, response.url, dig(response.links, "next", "url"))

    def _detail(self, reply: Reply) -> str:
        try:
            problems = objects_in(parse_object(reply.body).get("errors"))
        except ValueError:
            return ""
        text = "; ".join(str(problem.get("message") or problem.get("code")) for problem in problems)
        return f" ({self._host.login.scrub(text)[:300]})" if text else ""


class _Body:
    """A blob for requests, which would take a failure of our own disk for a broken connection."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob

    def __len__(self) -> int:
        return self._blob.size

    def __iter__(self) -> Iterator[bytes]:
        with disk_errors():
            yield from self._blob
