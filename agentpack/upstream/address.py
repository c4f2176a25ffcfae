"""What the user typed for a git repository or a folder."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote

from agentpack.core.errors import UsageError
from agentpack.core.paths import normalise, spelling_problem

_GIT_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_FOLDER = re.compile(r"\.\.?(?:[/\\].*)?|[/\\].*|[A-Za-z]:[/\\].*", re.DOTALL)
_SHORTHAND = re.compile(r"(?!localhost/)[A-Za-z0-9][\w-]*/[\w.-]+(?:/[^:@]*)?", re.ASCII)
_URL = re.compile(r"(?:git\+)?(?P<scheme>https?|ssh|file)://(?:(?P<login>[^/]*)@)?(?P<host>[^/]*)(?P<path>/.*)?", re.I)
_PAGE = re.compile(r"(?P<repository>(?:/[^/]+){2,}?)(?:/-)?/(?P<view>tree|blob)/(?P<ref>[^/]+)(?P<path>/.*)?")
# Neither the user nor the host starts with "-", which ssh would take for an option.
_USER = r"\w[\w.+-]*@"
_HOST = r"(?:[A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\])"
_PATH = r"[\w~/.][\w.~/+%@-]*"
_SERVER_URL = re.compile(
    rf"(?:https?://|ssh://(?:{_USER})?){_HOST}(?::[0-9]+)?/{_PATH}|{_USER}{_HOST}:{_PATH}", re.ASCII
)
_FILE_URL = re.compile(r"file:///[^\x00-\x1f\x7f]+")
_REF = re.compile(r"(?!.*(?:\.\.|@\{))[\w@][^\x00-\x20\x7f~^:?*\[\\]*")
_FORMS = "write owner/repo, an https or ssh URL, git@host:path or git+file:///path"


@dataclass(frozen=True)
class Address:
    kind: Literal["git", "folder"]
    # A URL with no password, or a folder's path.
    location: str
    ref: str | None = None
    path: str = ""
    # The `user:password` that was typed in the URL. It serves this one command, and is never shown or kept.
    login: str | None = field(default=None, repr=False, compare=False)

    @property
    def last_name(self) -> str:
        """The repository's or the folder's own name."""
        return re.split(r"[/:\\]", self.location.rstrip("/\\").removesuffix("/.git"))[-1].removesuffix(".git")


def parse_address(text: str) -> Address | None:
    """`None` for a registry's reference, a layout, a tarball or a bare name."""
    if text.endswith((".tar.gz", ".tgz")):
        return None
    if _FOLDER.fullmatch(text):
        return Address("folder", text)
    place, _, ref = text.partition("#")
    repository, _, suffix = place.partition("@")
    if suffix and ":" not in suffix and _SHORTHAND.fullmatch(repository):
        hint = "choose a skill with --skill NAME, and a branch or a tag with --ref REF"
        raise UsageError.of("source-invalid", '"@" cannot follow a repository', path=repository, hint=hint)
    if place.partition("/")[0].lower().removeprefix("www.") in _GIT_HOSTS:
        place = f"https://{place}"
    elif _SHORTHAND.fullmatch(place):
        place = f"https://github.com/{place}"
    if found := _URL.fullmatch(place):
        address = _from_url(found)
    elif re.match(r"[^/:@]+@[^/:@]+:", place) and "@sha256:" not in place:
        address = Address("git", place)
    else:
        return None
    check_url(address.location)
    return replace(address, ref=checked_ref(ref or address.ref), path=checked_path(address.path))


def is_server_url(url: str) -> bool:
    return _SERVER_URL.fullmatch(url) is not None


def check_url(url: str) -> None:
    if not is_server_url(url) and not _FILE_URL.fullmatch(url):
        # It is not repeated, as a part of it may be a password.
        raise UsageError.of("source-invalid", "this is not the address of a git repository", hint=_FORMS)


def checked_ref(ref: str | None) -> str | None:
    if ref is not None and not _REF.fullmatch(ref):
        raise UsageError.of("source-invalid", "the ref is not the name of a branch, a tag or a commit")
    return ref


def checked_path(path: str) -> str:
    """In the lock's spelling."""
    inside = normalise(posixpath.normpath(path))
    if spelling_problem(inside) or ".." in inside.split("/"):
        message = "the path must name a folder inside the source"
        raise UsageError.of("source-invalid", message, path=path, hint="write it from the top, as in skills/pdf")
    return inside


def _from_url(url: re.Match[str]) -> Address:
    scheme, login, host, path = url["scheme"].lower(), url["login"], url["host"], url["path"] or ""
    if scheme == "file":
        return Address("git", f"file://{host.removeprefix('localhost')}{path.rstrip('/')}")
    if scheme == "ssh":
        user = f"{login.partition(':')[0]}@" if login else ""
        return Address("git", f"ssh://{user}{host}{path.rstrip('/')}")
    host, path = host.lower(), path.partition("?")[0].rstrip("/")
    ref, folder = None, ""
    if page := _PAGE.fullmatch(path):
        path, ref, folder = page["repository"], unquote(page["ref"]), unquote(page["path"] or "")
        if page["view"] == "blob":
            folder = re.sub(r"/\.[\w-]+-plugin$", "", posixpath.dirname(folder))
    if host.removeprefix("www.") in _GIT_HOSTS:
        host = host.removeprefix("www.")
        steps = path.split("/")
        # Only GitLab has groups within groups.
        if host == "github.com" and len(steps) > 3:
            path, folder = "/".join(steps[:3]), unquote("/".join(steps[3:])) + folder
        path = path.removesuffix(".git")
    return Address("git", f"{scheme}://{host}{path}", ref, folder, login)
