"""Turns what the user typed after `add` into a table of `agentpack.toml`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from agentpack.core import system
from agentpack.core.context import PathLike
from agentpack.core.errors import UsageError
from agentpack.core.findings import Finding, warning
from agentpack.core.ranges import InvalidRange, parse_wanted, satisfies
from agentpack.core.versions import is_version, version_in
from agentpack.frameworks.placing import TOOLS
from agentpack.packages.lock import LockedPackage
from agentpack.packages.placements import tools_for
from agentpack.packages.releases import Candidate
from agentpack.packages.scope import Scope
from agentpack.packages.wanted import Wanted, WantedPackage, check_name
from agentpack.registry.reference import Reference, parse_reference
from agentpack.trust.keys import load_public_key
from agentpack.trust.trusted_roots import load_given_root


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

    def in_scope(self, scope: Scope) -> Reference:
        """A layout is named from the project, so that no absolute path is committed."""
        reference = parse_reference(self.reference)
        if reference.host is not None:
            return reference
        folder = os.path.realpath(reference.repository)
        if not scope.is_user:
            folder = system.relative_if_possible(folder, scope.root)
        return reference._replace(repository=folder.replace(os.sep, "/"))

    def as_wanted(self, wanted: Wanted, scope: Scope) -> WantedPackage:
        reference = self.in_scope(scope)
        source = str(reference._replace(tag=None, digest=None))
        name = self.name or reference.repository.rpartition("/")[2].lower()
        check_name(name)
        package = wanted.packages.get(name, WantedPackage(name, source))
        if package.source != source and self.name is None:
            message = f"the package {name} comes from {package.source}"
            raise UsageError.of("usage", message, hint=f"pass another --name, or --name {name} to change its source")
        package = package._replace(source=source, version=self._range(reference, package.version))
        if self.tools:
            package = package._replace(tools=_known_tools(self.tools))
        elif wanted.tools is None:
            # Written down, because a teammate's checkout may show other tools.
            package = package._replace(tools=tools_for(package, wanted, scope))
        if self.skills:
            package = package._replace(skills=tuple(dict.fromkeys([*(package.skills or ()), *_as_list(self.skills)])))
        return self._with_signer(package)

    def _with_signer(self, package: WantedPackage) -> WantedPackage:
        """A new key or identity takes the place of whichever was recorded."""
        is_keyless = (self.identity, self.issuer, self.trusted_root) != (None, None, None)
        if self.key is None and not is_keyless:
            return package
        package = package._replace(public_key=None, identity=None, issuer=None, trusted_root=None)
        if self.key is not None and not is_keyless:
            return package._replace(public_key=load_public_key(self.key).pem().decode())
        if self.key is not None or self.identity is None or self.issuer is None:
            raise UsageError.of("usage", "give either --key, or both --identity and --issuer")
        if self.trusted_root is not None:
            package = package._replace(trusted_root=load_given_root(Path(self.trusted_root)))
        return package._replace(identity=self.identity, issuer=self.issuer)

    def _range(self, reference: Reference, earlier: str | None) -> str | None:
        if self.version is not None:
            try:
                parse_wanted(self.version)
            except InvalidRange:
                message = f'--version: "{self.version}" is neither a range nor the name of a tag'
                raise UsageError.of("usage", message, hint='write a range such as "^1.2"') from None
            return self.version
        if reference.tag is not None:
            return version_in(reference.tag)
        return None if reference.digest else earlier


def as_added(candidate: Candidate, *, is_exact: bool) -> Candidate:
    """Once the release is known: with a range if the user gave none, and with a warning for what is taken out."""
    stated, pinned = candidate.stated, candidate.pinned
    if stated.version is None:
        stated = stated._replace(version=_default_range(pinned.version, is_exact=is_exact))
    narrowing = _check_narrowing(candidate.choice.locked, pinned)
    return candidate._replace(stated=stated, notes=(*candidate.notes, *narrowing))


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


def _known_tools(tools: Sequence[str]) -> tuple[str, ...]:
    for tool in _as_list(tools):
        if tool not in TOOLS:
            raise UsageError.of("usage", f'there is no tool "{tool}"', hint=f"the tools are {', '.join(TOOLS)}")
    return tuple(dict.fromkeys(_as_list(tools)))


def _as_list(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
