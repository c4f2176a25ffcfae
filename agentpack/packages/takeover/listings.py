"""Reads the packages of a `skills-lock.json`, or of an `apm.yml` and its lock. Neither is trusted."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentpack.core.documents import Document, read_document
from agentpack.core.errors import UsageError
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, as_list, as_object, dig, objects_in, texts_in
from agentpack.core.reading import read_limited

_SKILLS_LOCK_VERSION = 1
_APM_LOCK = "apm.lock.yaml"
_FOLDER_STARTS = ("./", "../", "/", "~/")
_URL = re.compile(r"(?:[a-z+]+://(?:[^/]*@)?|[^/@]+@)(?P<host>[^/:]+)(?::\d+(?=/))?[/:](?P<repository>.*)")
_RANGE = re.compile(r"[~^<>=]|\d+(\.\d+)?\.[x*]$")


@dataclass(frozen=True)
class Listed:
    """One package of the other tool's."""

    # As `add` takes them.
    source: str
    # Where the file names it.
    line: int
    ref: str | None = None
    version: str | None = None
    path: str | None = None
    # Empty for the whole package.
    skills: tuple[str, ...] = ()
    # What `skills` recorded of each skill, by the name of its folder.
    folder_hashes: Mapping[str, str] = field(default_factory=dict)
    # What APM recorded of each file that it wrote, by its path in the project.
    file_hashes: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Listing:
    document: Document
    packages: list[Listed] = field(default_factory=list)
    # An error for each entry that agentpack has no way to install.
    not_taken: list[Finding] = field(default_factory=list)

    def leave(self, what: str, reason: str, *pointer: str | int) -> None:
        self.not_taken.append(self.document.error("not-taken", f"{what} is not taken over: {reason}", *pointer))


def read_listing(file: Path) -> Listing:
    if not file.exists():
        raise UsageError.of("usage", "there is no such file", path=str(file))
    listing = Listing(read_document(str(file), read_limited(file)))
    data = as_object(listing.document.data)
    if file.suffix == ".json" and isinstance(data.get("skills"), dict):
        _read_skills_lock(listing, file.parent)
    elif any(isinstance(data.get(section), dict) for section in ("dependencies", "devDependencies")):
        _read_apm_manifest(listing, file.parent)
    if not listing.packages and not listing.not_taken:
        hint = "name a project's skills-lock.json or apm.yml"
        raise UsageError.of("usage", "this file lists no packages", path=str(file), hint=hint)
    return listing


def folder_name(skill: str) -> str:
    """Where `skills` puts a skill of this name."""
    return re.sub(r"[^a-z0-9._]+", "-", skill.lower()).strip(".-")


def _read_skills_lock(listing: Listing, base: Path) -> None:
    """The skills of one source and ref make one package."""
    document = listing.document
    if document.data.get("version") != _SKILLS_LOCK_VERSION:
        message = f"agentpack reads a project's skills-lock.json of version {_SKILLS_LOCK_VERSION}"
        raise UsageError(document.error("format-unsupported", message, "version"))
    packages: dict[tuple[str, str | None], Listed] = {}
    for name, entry in document.data["skills"].items():
        source, kind = _text(entry, "sourceUrl") or _text(entry, "source"), _text(entry, "sourceType")
        if source is None or not folder_name(name):
            listing.leave(f'the skill "{name}"', "it needs a name and a source", "skills", name)
            continue
        if kind not in ("github", "gitlab", "git", "local"):
            listing.leave(f'the skill "{name}"', f'a source of type "{kind}" is no repository', "skills", name)
            continue
        source, ref = _folder(source, base) if kind == "local" else _repository(source), _text(entry, "ref")
        package = packages.get((source, ref), Listed(source, document.line("skills", name), ref))
        hashes = {**package.folder_hashes, folder_name(name): _text(entry, "computedHash") or ""}
        packages[source, ref] = replace(package, skills=(*package.skills, name), folder_hashes=hashes)
    listing.packages += packages.values()


def _read_apm_manifest(listing: Listing, base: Path) -> None:
    pins = _apm_pins(base / _APM_LOCK)
    for section in ("dependencies", "devDependencies"):
        for kind, entries in as_object(listing.document.data.get(section)).items():
            for index, entry in enumerate(as_list(entries)):
                pointer = (section, kind, index)
                package = _apm_package(entry, pins, base, listing.document.line(*pointer)) if kind == "apm" else None
                if package is None:
                    listing.leave(f"{section}.{kind}[{index}]", "it names no git repository or folder", *pointer)
                else:
                    listing.packages.append(package)
    # What those packages depend on in turn.
    for pin in pins:
        if pin.get("depth", 1) == 1:
            continue
        if _text(pin, "resolved_commit"):
            listing.packages.append(_pinned(_of_pin(pin, line=1), pin))
        else:
            listing.leave(f'the indirect dependency "{pin.get("name")}"', f"{_APM_LOCK} has no commit for it")


def _apm_pins(file: Path) -> list[JsonObject]:
    if not file.exists():
        return []
    return objects_in(dig(read_document(str(file), read_limited(file)).data, "dependencies"))


def _apm_package(entry: object, pins: list[JsonObject], base: Path, line: int) -> Listed | None:
    skills = tuple(texts_in(dig(entry, "skills")))
    if marketplace := _text(entry, "marketplace"):
        for pin in pins:
            if (pin.get("discovered_via"), pin.get("marketplace_plugin_name")) == (marketplace, dig(entry, "name")):
                return _pinned(_of_pin(pin, line), pin) if _text(pin, "resolved_commit") else None
        return None
    text = entry if isinstance(entry, str) else _text(entry, "git") or _text(entry, "path")
    if text is None or "registry" in as_object(entry) or "id" in as_object(entry):
        return None
    if text.startswith(_FOLDER_STARTS):
        pin = next((pin for pin in pins if pin.get("local_path") == text), {})
        return _pinned(Listed(_folder(text, base), line, skills=skills), pin)

    location, _, ref = text.partition("#")
    ref, path = _text(entry, "ref") or ref, _text(entry, "path")
    is_range = _RANGE.match(ref) is not None
    source, inner = (location, "") if _URL.match(location) else _split_shorthand(location)
    package = Listed(_repository(source), line, path=path or inner or None, skills=skills)
    package = replace(package, version=ref) if is_range else replace(package, ref=ref or None)
    for pin in pins:
        if _identity(_of_pin(pin, line)) == _identity(package):
            return _pinned(package, pin)
    return package


def _split_shorthand(location: str) -> tuple[str, str]:
    """`owner/repo/folder`, or with a host in front. On hosts with nested groups, all of it names the repository."""
    parts = location.strip("/").split("/")
    if "." not in parts[0]:
        parts.insert(0, "github.com")
    length = 3 if parts[0] == "github.com" or parts[0].endswith(".ghe.com") else len(parts)
    return "https://" + "/".join(parts[:length]), "/".join(parts[length:])


def _of_pin(pin: JsonObject, line: int) -> Listed:
    host = _text(pin, "host") or "github.com"
    port = f":{pin['port']}" if pin.get("port") else ""
    skills = tuple(texts_in(pin.get("skill_subset")))
    return Listed(f"https://{host}{port}/{pin.get('repo_url')}", line, path=_text(pin, "virtual_path"), skills=skills)


def _pinned(package: Listed, pin: JsonObject) -> Listed:
    package = replace(package, file_hashes=as_object(pin.get("deployed_file_hashes")))
    commit = _text(pin, "resolved_commit")
    return package if commit is None else replace(package, ref=commit, version=None)


def _identity(package: Listed) -> str:
    """The same for every way to spell one folder of one repository."""
    url = _URL.match(package.source)
    repository = f"{url['host']}/{url['repository']}" if url else package.source
    return f"{repository.removesuffix('.git')}/{package.path or ''}".rstrip("/").lower()


def _repository(source: str) -> str:
    return f"git+{source}" if source.startswith("file://") else source


def _folder(source: str, base: Path) -> str:
    return os.path.abspath(base / os.path.expanduser(source))


def _text(entry: object, key: str) -> str | None:
    value = dig(entry, key)
    return value if isinstance(value, str) and value else None
