"""Requests to one repository, with their challenges answered, their redirects followed and their failures retried.

`oras` gives the URLs. Its client is not used: it has no timeouts, never renews a token, holds a whole blob in memory,
sends credentials to other origins and checks no digest.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import requests
from oras.container import Container

from agentpack.core import limits
from agentpack.core.errors import StorageError, disk_errors
from agentpack.core.jsondata import dig, parse_object
from agentpack.registry.auth import Authenticator, Denied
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
_REFUSALS = (401, 403)
# The timeout is for each piece, so on a slow link a larger one would run out although bytes are moving.
_SEND_STEP = 64 * limits.KIB
# By method, and by the last but one part of the path.
_RIGHTS = {
    ("GET", "manifests"): "read manifests (in ECR, ecr:BatchGetImage)",
    ("GET", "blobs"): "download blobs (in ECR, ecr:GetDownloadUrlForLayer)",
    ("HEAD", "blobs"): "check for blobs (in ECR, ecr:BatchCheckLayerAvailability)",
    ("GET", "tags"): "list tags (in ECR, ecr:ListImages)",
    ("PUT", "manifests"): "write manifests (in ECR, ecr:PutImage)",
}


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


class Transport:
    def __init__(self, host: Host, scopes: list[str], *, anonymous_will_do: bool = False) -> None:
        self._host = host
        self._scopes, self._anonymous_will_do = scopes, anonymous_will_do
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

    def get_if_offered(self, url: str, headers: dict[str, str]) -> Reply | None:
        """For the referrers API. `None` if it is refused, or is redirected to anything but a list."""
        reply = self._get_if_allowed(url, headers, most_redirects=0)
        if reply is None or reply.status_code not in _REDIRECTS:
            return reply
        # GHCR redirects to a web page, which fails in many ways.
        with suppress(StorageError, ValueError):
            target = self._follow(reply.url, reply.headers.get("Location", ""))
            reply = self._get_if_allowed(target, headers, _MOST_REDIRECTS)
            if reply is not None and reply.status_code == 200 and "manifests" in parse_object(reply.body):
                return reply
        return None

    def _get_if_allowed(self, url: str, headers: dict[str, str], most_redirects: int) -> Reply | None:
        """`None` if it is refused. Such a refusal may ask for another login, which other requests must not take on."""

        get = partial(self._open, "GET", url, headers, None, most_redirects=most_redirects)

        def attempt() -> Reply | None:
            reply = self._reply(get(self.authenticator, may_log_in=False))
            if reply.status_code not in _REFUSALS:
                return reply
            apart = self._host.new_authenticator(self._scopes, anonymous_will_do=self._anonymous_will_do)
            try:
                return self._reply(get(apart, may_log_in=True))
            except Denied:
                return None

        return with_retries(attempt)

    def has_blob(self, digest: str, repository: Repository) -> bool:
        return self.do_request(self.url(repository.get_blob_url(digest)), "HEAD").status_code == 200

    def put_upload(self, blob: Blob, repository: Repository, mount_from: str | None = None) -> bool:
        """One streamed PUT, restarted from the POST if it breaks. Returns `False` if a mount made it needless."""
        mount = f"?mount={blob.digest}&from={quote(mount_from)}" if mount_from else ""

        def attempt() -> bool:
            opened = self._reply(self.open("POST", self.url(repository.upload_blob_url()) + mount))
            self.require(opened, (201, 202), "starting an upload")
            # Some registries answer 201 for a new upload too, so only the blob's presence proves a mount.
            if mount and opened.status_code == 201 and self.has_blob(blob.digest, repository):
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
        return self._open(method, url, headers, data, self.authenticator, may_log_in=True)

    def _open(
        self,
        method: str,
        url: str,
        headers: dict[str, str] | None,
        data: Any,
        authenticator: Authenticator,
        *,
        may_log_in: bool,
        most_redirects: int = _MOST_REDIRECTS,
    ) -> requests.Response:
        challenges = redirects = 0
        while True:
            is_home = origin_of(url) == origin_of(self.url(self.api_host))
            authorization = authenticator.header() if is_home else None
            sent = dict(headers or {})
            if authorization:
                sent["Authorization"] = authorization
            response = self._host.send(method, url, sent, data)
            if response is None:
                url = "https" + url.removeprefix("http")
            elif response.status_code in _REDIRECTS and redirects < most_redirects:
                response.close()
                url, redirects = self._follow(url, response.headers.get("Location", "")), redirects + 1
            elif response.status_code not in _REFUSALS or not is_home:
                if authorization:
                    authenticator.note_accepted()
                return response
            elif not may_log_in:
                return response
            else:
                detail = self._host.login.detail(read_body(response))
                challenge, challenges = response.headers.get("WWW-Authenticate", ""), challenges + 1
                over_tls = self.prefix == "https"
                if challenges > 2 or not authenticator.answer(challenge, authorization, over_tls=over_tls):
                    raise authenticator.denied(detail, _right_needed(method, url))
                if isinstance(data, _Body):
                    raise TransientError(self.api_host, "the token ran out during an upload")

    def require(self, reply: Reply, statuses: Collection[int], what: str) -> None:
        if reply.status_code not in statuses:
            raise self.failure(f"{what} failed with status {reply.status_code}{self._host.login.detail(reply.body)}")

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


def _right_needed(method: str, url: str) -> str | None:
    kind = urlsplit(url).path.rpartition("/")[0].rpartition("/")[2]
    return _RIGHTS.get((method, kind))


class _Body:
    """A blob for requests, which would take a failure of our own disk for a broken connection."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob

    def __len__(self) -> int:
        return self._blob.size

    def __iter__(self) -> Iterator[bytes]:
        with disk_errors():
            for chunk in self._blob:
                for start in range(0, len(chunk), _SEND_STEP):
                    yield chunk[start : start + _SEND_STEP]
