"""The packages that `agentpack.toml` asks for: its `[install]` and `[packages]` tables."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from agentpack.core.about import SETTINGS_PATH
from agentpack.core.documents import Document
from agentpack.core.documents.encoding import wide_encoding
from agentpack.core.errors import CheckFailed, UsageError, disk_errors, raise_on_errors
from agentpack.core.findings import Finding, by_place
from agentpack.core.jsondata import JsonObject, dig
from agentpack.core.ranges import InvalidRange, parse_wanted
from agentpack.core.schema import check_schema, suggestion
from agentpack.core.toml_edit import set_table
from agentpack.frameworks.placing import TOOLS
from agentpack.manifests.settings import INSTALLING_SCHEMA, PACKAGE_NAME
from agentpack.packages.scope import Scope
from agentpack.packages.team_files import check_source, parse_toml, read_if_there, save, shown_path
from agentpack.trust.identity_patterns import check_issuer, check_pattern
from agentpack.trust.keys import parse_public_key
from agentpack.upstream.address import Address, parse_address

_INVALID = "settings-invalid"
_CONFLICT_HINT = "run `agentpack install` while the merge is under way; after it, keep the lines that you want"
_SIGNER_MEMBERS = ("public_key", "identity", "issuer", "trusted_root")
_UNSIGNED_MEMBERS = ("ref", "path", "plugin")


class WantedPackage(NamedTuple):
    name: str
    # A repository in a registry, with no tag or digest; a git URL; or a folder.
    source: str
    # A range, or the name of a tag.
    version: str | None = None
    # In place of those of `[install]`.
    tools: tuple[str, ...] | None = None
    skills: tuple[str, ...] | None = None
    # Trusted for this package alone: a key, or a pattern of identities with its issuer and perhaps a root, as JSON.
    public_key: str | None = None
    identity: str | None = None
    issuer: str | None = None
    trusted_root: str | None = None
    # For git or a folder: a branch, tag or commit in place of a range; a subfolder; a marketplace's entry.
    ref: str | None = None
    path: str | None = None
    plugin: str | None = None

    @property
    def address(self) -> Address | None:
        """`None` for a registry."""
        return parse_address(self.source)


class Wanted(NamedTuple):
    # From `[install]`.
    tools: tuple[str, ...] | None
    packages: Mapping[str, WantedPackage]
    # The whole file, or `None` if there is none.
    content: bytes | None
    # Whether there is no file, or it holds no setting of any kind.
    is_blank: bool = True


@disk_errors()
def read_wanted(scope: Scope) -> Wanted:
    return _parse(shown_path(scope, SETTINGS_PATH), read_if_there(scope.settings_file))


@disk_errors()
def write_wanted(scope: Scope, wanted: Wanted) -> None:
    file = scope.settings_file
    if read_if_there(file) != wanted.content:
        save(file, wanted.content)


def check_name(name: str) -> None:
    if not re.fullmatch(PACKAGE_NAME["pattern"], name):
        raise UsageError.of(
            "usage", f"a package must have {PACKAGE_NAME['description']}", hint="choose one with --name"
        )


def with_package(wanted: Wanted, package: WantedPackage) -> Wanted:
    """Adds or replaces one package. Raises `UsageError` for one that could not be read back."""
    check_name(package.name)
    if wanted.packages.get(package.name) == package:
        return wanted
    table = _as_table(package)
    findings = _check(Document(SETTINGS_PATH, {"packages": {package.name: table}}))
    if findings:
        raise UsageError(*(replace(finding, code="usage", path=None, line=None) for finding in findings))
    return _parse(SETTINGS_PATH, _edited(wanted.content, package.name, table))


def without_package(wanted: Wanted, name: str) -> Wanted:
    if name not in wanted.packages:
        return wanted
    return _parse(SETTINGS_PATH, _edited(wanted.content, name, None))


def _parse(path: str, content: bytes | None) -> Wanted:
    if content is None:
        return Wanted(None, {}, None)
    document = parse_toml(path, content, conflict_hint=_CONFLICT_HINT)
    raise_on_errors(_check(document))
    packages = {name: _from_table(name, table) for name, table in document.data.get("packages", {}).items()}
    return Wanted(_each_once(dig(document.data, "install", "tools")), packages, content, not document.data)


def _from_table(name: str, table: JsonObject) -> WantedPackage:
    tools, skills = _each_once(table.get("tools")), _each_once(table.get("skills"))
    texts = {member: table.get(member) for member in (*_SIGNER_MEMBERS, *_UNSIGNED_MEMBERS)}
    return WantedPackage(name, table["source"], table.get("version"), tools, skills, **texts)


def _as_table(package: WantedPackage) -> JsonObject:
    members = {
        "source": package.source,
        "version": package.version,
        **{member: getattr(package, member) for member in _UNSIGNED_MEMBERS},
        "tools": list(package.tools or ()),
        "skills": list(package.skills or ()),
        **{member: getattr(package, member) for member in _SIGNER_MEMBERS},
    }
    return {key: value for key, value in members.items() if value not in (None, [])}


def _each_once(names: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(dict.fromkeys(names))


def _check(document: Document) -> list[Finding]:
    findings = check_schema(document, INSTALLING_SCHEMA, _INVALID)
    if findings:
        return findings
    findings += _check_tools(document, "install")
    for name in document.data.get("packages", ()):
        findings += list(check_source(document, name, _INVALID)) or _check_members(document, name)
        findings += _check_version(document, name)
        findings += _check_tools(document, "packages", name)
        findings += _check_key(document, name)
        findings += _check_identity(document, name)
    return by_place(findings)


def _check_members(document: Document, name: str) -> Iterator[Finding]:
    """A signer that is never checked must not look like one that is."""
    table = document.data["packages"][name]
    if parse_address(table["source"]) is None:
        misplaced, reason = set(_UNSIGNED_MEMBERS), "is only for a git repository or a folder"
    else:
        misplaced, reason = set(_SIGNER_MEMBERS), "cannot be checked, because this source is unsigned"
    for member in sorted(misplaced.intersection(table)):
        yield document.error(_INVALID, f"packages.{name}.{member} {reason}", "packages", name, member)
    if "ref" in table and "version" in table:
        yield document.error(_INVALID, f"packages.{name} has both a version and a ref", "packages", name, "ref")


def _check_tools(document: Document, *table: str) -> Iterator[Finding]:
    for tool in dig(document.data, *table, "tools") or ():
        if tool not in TOOLS:
            message = f"each of {'.'.join(table)}.tools must be one of {', '.join(TOOLS)}"
            yield document.error(_INVALID, message, *table, "tools", hint=suggestion(tool, TOOLS))


def _check_version(document: Document, name: str) -> Iterator[Finding]:
    try:
        parse_wanted(dig(document.data, "packages", name, "version"))
    except InvalidRange:
        message = f"packages.{name}.version is neither a range nor the name of a tag"
        hint = 'write a range as npm does, such as "^1.2" or ">=1.2 <3"'
        yield document.error(_INVALID, message, "packages", name, "version", hint=hint)


def _check_key(document: Document, name: str) -> Iterator[Finding]:
    text = dig(document.data, "packages", name, "public_key")
    if text is None:
        return
    try:
        parse_public_key(name, text)
    except UsageError as failure:
        cause = failure.findings[0]
        message = f"packages.{name}.public_key: {cause.message}"
        yield document.error(_INVALID, message, "packages", name, "public_key", hint=cause.hint)


def _check_identity(document: Document, name: str) -> Iterator[Finding]:
    table = document.data["packages"][name]
    if table.keys().isdisjoint(("identity", "issuer", "trusted_root")):
        return

    if "public_key" in table or "identity" not in table or "issuer" not in table:
        message = f"packages.{name} needs either a public_key, or both an identity and an issuer"
        yield document.error(_INVALID, message, "packages", name)
        return
    for member, check in (("identity", check_pattern), ("issuer", check_issuer)):
        try:
            check(table[member])
        except ValueError as cause:
            yield document.error(_INVALID, f"packages.{name}.{member}: {cause}", "packages", name, member)


def _edited(content: bytes | None, name: str, table: JsonObject | None) -> bytes | None:
    """In the file's own encoding, and between the marks that an editor put around the text."""
    encoding = _encoding_of(content or b"")
    whole = (content or b"").decode(encoding)
    start = len(whole) - len(whole.lstrip("\ufeff"))
    text = whole[start:].rstrip("\x1a\0")
    edited = _edited_text(text, name, table)
    # A blank first line records that the file was there, empty, before its first package. Such a file is kept.
    if content == b"":
        edited = f"\n{edited}"
    elif not text.startswith(("\n", "\r")):
        edited = edited.lstrip("\r\n")
        if not edited and not start:
            return None
    return (whole[:start] + edited + whole[start + len(text) :]).encode(encoding)


def _edited_text(text: str, name: str, table: JsonObject | None) -> str:
    if re.search(r"\r(?!\n)", text):
        message = "this file cannot be edited, because a line in it ends with a bare carriage return"
        raise CheckFailed.of("syntax", message, path=SETTINGS_PATH, hint="save it with LF or CRLF line ends")
    try:
        return set_table(text, ("packages", name), table)
    except CheckFailed as failure:
        raise CheckFailed(replace(failure.findings[0], path=SETTINGS_PATH)) from None


def _encoding_of(content: bytes) -> str:
    """With its byte order, so that a byte-order mark stays a part of the text."""
    encoding = wide_encoding(content) or "utf-8"
    if encoding not in ("utf-16", "utf-32"):
        return encoding
    return f"{encoding}-le" if content.startswith(codecs.BOM_UTF16_LE) else f"{encoding}-be"
