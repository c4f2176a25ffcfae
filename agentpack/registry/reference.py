"""`[oci://]host[:port]/repo[:tag|@digest]` and `oci-layout:DIR[:tag|@digest]`. There is no default host."""

import re
from typing import NamedTuple

from agentpack.core.digests import is_digest
from agentpack.core.errors import UsageError
from agentpack.core.secrets import redact
from agentpack.core.versions import tag_for

_LAYOUT = "oci-layout:"
_HOST = re.compile(r"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|\[[0-9A-Fa-f:]{2,39}\])(?::([0-9]{1,5}))?")
_NAME = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REPOSITORY = re.compile(rf"{_NAME}(?:/{_NAME})*")
_TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")
_FORMS = "write host[:port]/repository[:tag] or oci-layout:DIR[:tag]"


class Reference(NamedTuple):
    # `None` for an OCI layout on disk, whose folder is then `repository`.
    host: str | None
    repository: str
    tag: str | None = None
    digest: str | None = None

    def __str__(self) -> str:
        place = f"{self.host}/{self.repository}".removesuffix("/") if self.host else _LAYOUT + self.repository
        return place + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    def pinned(self, digest: str) -> "Reference":
        return self._replace(tag=None, digest=digest)

    def below(self, name: str) -> "Reference":
        """The repository, or the layout, called `name` under this prefix."""
        if not re.fullmatch(_NAME, name):
            raise _invalid(name, "a repository's name is lower-case letters and digits, with . _ - between them")
        if self.host is None:
            return Reference(None, f"{self.repository.removesuffix('/')}/{name}")
        return parse_reference(f"oci://{self.host}/{self.repository}".removesuffix("/") + f"/{name}")


def looks_like_reference(text: str) -> bool:
    """Whether `text`, if no such file exists, was meant as a reference rather than a path."""
    first, slash, _ = text.partition("/")
    if text.startswith((_LAYOUT, "oci://", "http://", "https://")):
        return True
    is_host = _HOST.fullmatch(first) is not None and ("." in first or ":" in first or first == "localhost")
    return bool(slash) and is_host and not text.endswith((".tar.gz", ".tgz", "/"))


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None


def parse_reference(text: str) -> Reference:
    reference = _parse(text, is_prefix=False)
    if reference.host == "docker.io" and "/" not in reference.repository:
        return reference._replace(repository=f"library/{reference.repository}")
    return reference


def parse_prefix(text: str) -> Reference:
    """Where several repositories lie, for `Reference.below`. For a bare host, its `repository` is empty."""
    prefix = _parse(re.sub(r"(?<=[^:/])/+\Z", "", text), is_prefix=True)
    if prefix.tag or prefix.digest:
        message = "a prefix takes no tag or digest, because each release is tagged with its own version"
        hint = f"write {prefix._replace(tag=None, digest=None)}"
        raise UsageError.of("reference-invalid", message, path=str(prefix), hint=hint)
    return prefix


def _parse(text: str, *, is_prefix: bool) -> Reference:
    rest, at, digest = text.rpartition("@")
    if not at or (text.startswith(_LAYOUT) and not digest.startswith("sha256:")):
        rest, digest = text, ""
    elif not is_digest(digest):
        # What stands before an "@" may be a password, so it is not repeated.
        raise _invalid(None, 'what follows "@" must be sha256: and 64 hex digits; log in with `agentpack login`')
    is_layout = rest.startswith(_LAYOUT)
    rest = rest.removeprefix(_LAYOUT if is_layout else "oci://")
    place, tag = rest, None
    # Without a slash, a colon stands before a host's port.
    may_have_tag = is_layout or "/" in rest
    found = re.fullmatch(r"(.+):([^:/\\]*)", rest, re.DOTALL)
    if may_have_tag and found:
        place, tag = found[1], tag_for(found[2])
        if not _TAG.fullmatch(tag):
            raise _invalid(text, "a tag is up to 128 letters, digits and . _ -")
    if is_layout:
        if not place or "\0" in place:
            raise _invalid(text, "the folder is missing")
        return Reference(None, place, tag, digest or None)
    host, _, repository = place.partition("/")
    if "://" in place:
        raise _invalid(text, "leave out the scheme; HTTPS is the default and --plain-http chooses HTTP")
    if not looks_like_reference(f"{host}/x") and not text.startswith("oci://"):
        raise _invalid(text, "it names no registry host, and there is no default")
    is_bare_host = is_prefix and not repository
    if len(repository) > 255 or not (is_bare_host or _REPOSITORY.fullmatch(repository)):
        raise _invalid(text, "a repository is lower-case letters, digits and . _ - /")
    return Reference(parse_host(host), repository, tag, digest or None)


def parse_host(text: str) -> str:
    found = _HOST.fullmatch(text)
    if found is None or ".." in text or not 0 < int(found[1] or 1) < 65536:
        raise _invalid(None if "@" in text else text, "the registry must be a host, with or without a port")
    return text.lower()


def _invalid(text: str | None, reason: str) -> UsageError:
    shown = None
    if text is not None and text.count("@") <= 1:
        shown = redact(text)[:200]
    return UsageError.of("reference-invalid", f"this is not a reference: {reason}", path=shown, hint=_FORMS)
