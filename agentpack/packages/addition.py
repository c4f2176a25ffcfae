"""Turns what the user typed after `add` into a table of `agentpack.toml`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from agentpack.catalog.search import entry_named
from agentpack.core import system
from agentpack.core.context import PathLike
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.findings import Finding, warning
from agentpack.core.ranges import InvalidRange, parse_wanted, satisfies
from agentpack.core.versions import is_version, version_in
from agentpack.frameworks.placing import TOOLS, tools_shown
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.pins import UnsignedPin
from agentpack.packages.placements import site_of, tools_for
from agentpack.packages.releases import Candidate, Choice
from agentpack.packages.scope import Scope, user_scope
from agentpack.packages.session import Options
from agentpack.packages.unsigned_sources import UnsignedSources
from agentpack.packages.wanted import Wanted, WantedPackage, check_name
from agentpack.registry.reference import Reference, parse_reference
from agentpack.trust.keys import load_public_key
from agentpack.trust.trusted_roots import load_given_root
from agentpack.trust.verification import check_takes_unsigned_sources
from agentpack.upstream.address import Address, checked_path, parse_address
from agentpack.upstream.discovery import NotThere
from agentpack.upstream.packages import Found


class Addition(NamedTuple):
    """What is left out keeps its value, if the package is there already."""

    reference: str
    version: str | None = None
    name: str | None = None
    tools: Sequence[str] = ()
    skills: Sequence[str] = ()
    key: PathLike | None = None
    app: str | None = None
    identity: str | None = None
    issuer: str | None = None
    trusted_root: PathLike | None = None
    # For a git repository or a folder.
    ref: str | None = None
    path: str | None = None
    plugin: str | None = None


@dataclass(frozen=True)
class Renewal:
    """A package is to be looked up at its source, whatever the lock pins."""

    # With any tag or digest that the user named.
    source: str | None = None
    # From `--app`.
    app_id: str | None = None
    # The user named a digest.
    is_exact: bool = False
    # An unsigned source has to be asked before the package has a name.
    found: Found | None = None
    notes: tuple[Finding, ...] = ()


def as_wanted(addition: Addition, wanted: Wanted, options: Options) -> tuple[WantedPackage, Renewal]:
    if addition.name is not None:
        check_name(addition.name)
    _check_range(addition.version)
    tools = known_tools(addition.tools)
    address = parse_address(addition.reference)
    if address is None:
        package, renewal = _from_registry(_with_source(addition, options), wanted, options.scope)
    else:
        package, renewal = _from_unsigned(addition, address, wanted, options)
    if not tools and wanted.tools is None:
        # Written down, because a teammate's checkout may show other tools.
        tools = _likely_tools(package, wanted, options)
    return package._replace(tools=tools or package.tools), renewal


def _with_source(addition: Addition, options: Options) -> Addition:
    """A bare name is the catalog's. That says where the package is, and nothing about who may sign it."""
    if not re.fullmatch(r"[\w.-]+", addition.reference):
        return addition
    if not options.policy.catalogs:
        hint = "write owner/repo, a git URL, ./folder, host[:port]/repository or oci-layout:DIR; or follow a catalog"
        message = "a name alone does not say where the package is"
        raise UsageError.of("reference-invalid", message, path=addition.reference, hint=hint)
    entry = entry_named(options.catalogs, addition.reference)
    return addition._replace(reference=entry.source, app=addition.app or entry.id)


def _from_registry(addition: Addition, wanted: Wanted, scope: Scope) -> tuple[WantedPackage, Renewal]:
    reference = parse_reference(addition.reference)
    if (addition.ref, addition.path, addition.plugin) != (None, None, None):
        message = "--ref, --path and --plugin are only for a git repository or a folder"
        raise UsageError.of("usage", message, hint="choose a registry's release with --version")
    if reference.host is None:
        reference = reference._replace(repository=_from_project(reference.repository, scope))
    source = str(reference._replace(tag=None, digest=None))
    name = addition.name or reference.repository.rpartition("/")[2].lower()
    check_name(name)
    package = wanted.packages.get(name, WantedPackage(name, source))
    if package.source != source and addition.name is None:
        raise _name_taken(package)
    if package.address is not None:
        package = WantedPackage(name, source, tools=package.tools, skills=package.skills)
    version = addition.version or _range_of(reference, package.version)
    package = package._replace(source=source, version=version, skills=_joined(package.skills, addition.skills))
    return _with_signer(addition, package), Renewal(str(reference), addition.app, reference.digest is not None)


def _from_unsigned(
    addition: Addition, address: Address, wanted: Wanted, options: Options
) -> tuple[WantedPackage, Renewal]:
    typed = _as_typed(addition, address, options.scope)
    check_takes_unsigned_sources(options.policy)
    sources = UnsignedSources(options.scope, options.context, options.offline)
    notes = tuple(_check_login(address))
    pins = _pins_to_keep(typed, wanted, options.scope)
    for name, pin in pins.items():
        package = _over(wanted.packages[name], typed._replace(name=name))
        with suppress(NotThere):
            found = _at_locked_commit(package, pin, sources, address.login)
            package = package._replace(skills=found.skills)
            return package, Renewal(package.source, addition.app, found=found, notes=notes)

    asked = _over(wanted.packages.get(typed.name), typed)
    found = sources.find(asked, options.choose_plugin, address.login)

    name = addition.name or found.name
    check_name(name)
    earlier = wanted.packages.get(name)
    asked = asked._replace(name=name, plugin=found.plugin, skills=found.skills or None)
    if earlier is not None and addition.name is None and not _is_same_source(earlier, asked):
        raise _name_taken(earlier)
    if name in pins:
        message = f"{name} is locked at a commit that does not have {' and '.join(typed.skills or ())}"
        raise CheckFailed.of("skill-unknown", message, hint=f"run `agentpack update {name}` first")
    package = _over(earlier, asked)
    if package._replace(tools=None) != asked._replace(tools=None):
        found = sources.find(package, login=address.login)
    if package.version is None and package.ref is None:
        package = package._replace(version=found.range)
    return package, Renewal(package.source, addition.app, found=found, notes=notes)


def _check_login(address: Address) -> Iterator[Finding]:
    if address.login:
        message = "the login in the URL served this command, and was not saved"
        hint = "for `install` and `update`, give it to a git credential helper"
        yield warning("login-not-saved", message, path=address.location, hint=hint)


def _pins_to_keep(typed: WantedPackage, wanted: Wanted, scope: Scope) -> dict[str, UnsignedPin]:
    """Asking for one more skill is not asking for an update. By name, the git packages that it may be meant for."""
    if typed.skills is None or typed.version is not None or typed.ref is not None:
        return {}
    pins = {}
    for name, locked in read_lock(scope).items():
        earlier, pin = wanted.packages.get(name), locked.pin
        if earlier is None or typed.name not in ("", name) or not _is_same_source(earlier, typed):
            continue
        if isinstance(pin, UnsignedPin) and _commit_of_source(pin) and Choice(earlier, (), locked).lock_holds:
            pins[name] = pin
    return pins


def _commit_of_source(pin: UnsignedPin) -> str | None:
    return (pin.origin.listing or pin.origin).commit


def _at_locked_commit(package: WantedPackage, pin: UnsignedPin, sources: UnsignedSources, login: str | None) -> Found:
    locked = pin.origin
    found = sources.find(package._replace(version=None, ref=_commit_of_source(pin)), login=login)
    # A marketplace's remote entry may follow a branch, and is pinned whole.
    origin = found.origin if found.origin.commit == locked.commit else locked
    return replace(found, origin=replace(origin, tag=locked.tag, version=locked.version), version=locked.version)


def _as_typed(addition: Addition, address: Address, scope: Scope) -> WantedPackage:
    if (addition.key, addition.identity, addition.issuer, addition.trusted_root) != (None, None, None, None):
        message = "a git repository or a folder is unsigned, so there is nothing for --key or --identity to check"
        raise UsageError.of("usage", message, hint="leave that out, or add a signed release from a registry")
    ref = _said_once("--ref", addition.ref, address.ref)
    if ref is not None and addition.version is not None:
        raise UsageError.of("usage", "give a ref or --version, not both")
    source = address.location
    if address.kind == "folder":
        source = _from_project(source, scope)
        if not os.path.isabs(source) and not source.startswith("../"):
            source = f"{source}/" if source in (".", "..") else f"./{source}"
    path = _said_once("--path", checked_path(addition.path or ""), address.path)
    package = WantedPackage(addition.name or "", source, addition.version, skills=_joined(None, addition.skills))
    return package._replace(ref=ref, path=path, plugin=addition.plugin)


def _said_once(flag: str, by_flag: str | None, in_address: str | None) -> str | None:
    if by_flag and in_address and by_flag != in_address:
        raise UsageError.of("usage", f'{flag} says "{by_flag}", but the address says "{in_address}"')
    return by_flag or in_address or None


def _over(earlier: WantedPackage | None, typed: WantedPackage) -> WantedPackage:
    """What was typed, and for the rest what the table said. Another source keeps only the tools and the skills."""
    if earlier is None:
        return typed
    package = typed._replace(tools=earlier.tools, skills=_joined(earlier.skills, typed.skills or ()))
    if not _is_same_source(earlier, typed):
        return package
    if typed.version is None and typed.ref is None:
        package = package._replace(version=earlier.version, ref=earlier.ref)
    return package._replace(source=earlier.source, path=earlier.path, plugin=earlier.plugin)


def _is_same_source(earlier: WantedPackage, typed: WantedPackage) -> bool:
    is_same_part = typed.path in (None, earlier.path) and typed.plugin in (None, earlier.plugin)
    return earlier.address == typed.address and is_same_part


def _name_taken(package: WantedPackage) -> UsageError:
    message = f"the package {package.name} comes from {package.source}"
    return UsageError.of("usage", message, hint=f"pass another --name, or --name {package.name} to change its source")


def _from_project(folder: str, scope: Scope) -> str:
    """A folder or a layout is named from the project, so that no absolute path is committed."""
    folder = os.path.realpath(folder)
    if not scope.is_user:
        folder = system.relative_if_possible(folder, scope.root)
    return folder.replace(os.sep, "/")


def _likely_tools(package: WantedPackage, wanted: Wanted, options: Options) -> tuple[str, ...]:
    """Those that the project shows, else those in the user's home, else those that the user names."""
    try:
        return tools_for(package, wanted, options.scope)
    except UsageError:
        if tools := tools_shown(site_of(user_scope())):
            return tools
        if options.choose_tools is None:
            raise
        return known_tools(options.choose_tools(TOOLS))


def _with_signer(addition: Addition, package: WantedPackage) -> WantedPackage:
    """A new key or identity takes the place of whichever was recorded."""
    is_keyless = (addition.identity, addition.issuer, addition.trusted_root) != (None, None, None)
    if addition.key is None and not is_keyless:
        return package
    package = package._replace(public_key=None, identity=None, issuer=None, trusted_root=None)
    if addition.key is not None and not is_keyless:
        return package._replace(public_key=load_public_key(addition.key).pem().decode())
    if addition.key is not None or addition.identity is None or addition.issuer is None:
        raise UsageError.of("usage", "give either --key, or both --identity and --issuer")
    if addition.trusted_root is not None:
        package = package._replace(trusted_root=load_given_root(Path(addition.trusted_root)))
    return package._replace(identity=addition.identity, issuer=addition.issuer)


def _check_range(version: str | None) -> None:
    try:
        parse_wanted(version)
    except InvalidRange:
        message = f'--version: "{version}" is neither a range nor the name of a tag'
        raise UsageError.of("usage", message, hint='write a range such as "^1.2"') from None


def _range_of(reference: Reference, earlier: str | None) -> str | None:
    if reference.tag is not None:
        return version_in(reference.tag)
    return None if reference.digest else earlier


def _joined(earlier: Sequence[str] | None, more: Sequence[str]) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys([*(earlier or ()), *_as_list(more)])) or None


def as_added(candidate: Candidate, renewal: Renewal) -> Candidate:
    """Once the release is known: with a range if the user gave none, and with a warning for what is taken out."""
    stated, pinned = candidate.stated, candidate.pinned
    if stated.version is None and stated.address is None:
        stated = stated._replace(version=_default_range(pinned.version, is_exact=renewal.is_exact))
    narrowing = _check_narrowing(candidate.choice.locked, pinned)
    return candidate._replace(stated=stated, notes=(*candidate.notes, *renewal.notes, *narrowing))


def _check_narrowing(locked: LockedPackage | None, pinned: LockedPackage) -> Iterator[Finding]:
    """What `add` takes out of a package that was there already."""
    if locked is None:
        return
    if tools := [tool for tool in locked.tools if tool not in pinned.tools]:
        hint = "to keep a tool, name it with --tool too"
        yield warning("install-narrowed", f"it is taken out of {', '.join(tools)}", path=pinned.name, hint=hint)
    if locked.skills is None and pinned.skills is not None:
        message = f"all but {', '.join(pinned.skills)} is taken out"
        yield warning(
            "install-narrowed", message, path=pinned.name, hint="delete its skills from agentpack.toml to undo that"
        )


def _default_range(version: str, *, is_exact: bool) -> str | None:
    """As npm's caret, but `^0.0.7` would never move, and counted versions all look like that."""
    if not is_version(version):
        return None
    prefix = "~" if version.startswith("0.0.") else "^"
    wanted = version if is_exact else prefix + version
    try:
        return wanted if satisfies(version, wanted) else None
    except InvalidRange:
        return None


def known_tools(tools: Sequence[str]) -> tuple[str, ...]:
    for tool in _as_list(tools):
        if tool not in TOOLS:
            raise UsageError.of("usage", f'there is no tool "{tool}"', hint=f"the tools are {', '.join(TOOLS)}")
    return tuple(dict.fromkeys(_as_list(tools)))


def _as_list(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
