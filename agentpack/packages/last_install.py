"""Remembers an `install` that verified everything and changed nothing, so that the next need not hash it all again.

The record lies in the user's cache, under a digest of all that the result depends on. Files count by their status:
no program can set a change time, so an edit shows even if it keeps the size and the modification time.
"""

import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agentpack.core import limits, system
from agentpack.core.about import STATE_FOLDER, VERSION
from agentpack.core.atomic import folder_lock, write_atomically
from agentpack.core.errors import AgentpackError
from agentpack.core.findings import Finding, has_errors
from agentpack.core.reading import read_limited
from agentpack.frameworks.placing import link_folders, project_signs, relocating_variables, settings_places
from agentpack.installer.work_folder import WorkFolder
from agentpack.packages.receipt import IGNORE_BLOCK, Footprint, read_receipt
from agentpack.packages.results import Installation, Package, Part, Placed
from agentpack.packages.scope import Scope
from agentpack.registry.cache import cache_folder
from agentpack.trust.policy import Policy, user_policy_path
from agentpack.trust.trusted_roots import public_root_path

# A file system's clock moves in ticks, and a second edit within one tick leaves the same change time.
SETTLING_NANOSECONDS = 100_000_000
# File systems that count in steps of this size or more, such as exFAT, keep no true change time.
_COARSE_NANOSECONDS = 10_000_000
# Only a full run marks what the packages need in the cache as used.
_RECALLED_FOR = 7 * 24 * 3600  # seconds


@dataclass(frozen=True)
class _State:
    digest: str
    # Whether every file is old enough for another edit to show.
    is_settled: bool


def unless_unchanged(scope: Scope, policy: Policy, install: Callable[[], Installation]) -> Installation:
    """The result of `install`, which is called unless its result is on record for exactly this state."""
    before = _state(scope, policy)
    if before is None:
        return install()
    record = cache_folder() / "installs" / hashlib.sha256(os.fsencode(scope.store)).hexdigest()
    if (recalled := _recall(record, before)) is not None:
        return recalled
    result = install()
    is_clean = set(result.outcomes.values()) == {"ready"} and not has_errors(result.findings)
    # Only a state that held from before the run until after it is the state that was verified.
    if is_clean and not result.changed and before.is_settled and _state(scope, policy) == before:
        _remember(record, before, result)
    return result


def _state(scope: Scope, policy: Policy) -> _State | None:
    """`None` if the state cannot tell the result."""
    with suppress(AgentpackError, OSError, RecursionError), folder_lock(scope.root):
        if _can_tell(scope, policy):
            settled_before = time.time_ns() - SETTLING_NANOSECONDS
            digest = hashlib.sha256(ascii(_settings(scope, policy)).encode())
            newest = 0
            for path, status in _statuses(scope, policy):
                identity = status.st_dev, status.st_ino, status.st_mode, status.st_size
                digest.update(ascii((path, identity, status.st_mtime_ns, status.st_ctime_ns)).encode())
                newest = max(newest, status.st_ctime_ns)
            return _State(digest.hexdigest(), is_settled=newest < settled_before)
    return None


def _can_tell(scope: Scope, policy: Policy) -> bool:
    if system.IS_WINDOWS or scope.lock_file.stat().st_ctime_ns % _COARSE_NANOSECONDS == 0:
        return False
    if not scope.is_user and Path(os.path.realpath(cache_folder())).is_relative_to(scope.root):
        return False
    # Who has signed a plugin is asked of its registry.
    if policy.has_revocations and any(scope.store.glob("*+*")):
        return False
    return not WorkFolder(scope.store).has_journal


def _settings(scope: Scope, policy: Policy) -> object:
    names = [name for name in os.environ if name.startswith("AGENTPACK_") and not name.endswith(("PASSWORD", "TOKEN"))]
    variables = {name: os.environ.get(name) for name in sorted([*names, *relocating_variables()])}
    # A layer's signers and its catalog are made from its document. What a catalog revokes is a layer too.
    layers = [
        (layer.document.path, layer.document.data, layer.document.lines, layer.is_system) for layer in policy.layers
    ]
    return VERSION, sys.version, scope, variables, layers, policy._replace(layers=(), catalogs=())


def _statuses(scope: Scope, policy: Policy) -> Iterator[tuple[str, os.stat_result]]:
    placed = sorted(Footprint.of_receipt(read_receipt(scope)).paths)
    folders = {*link_folders(is_user=scope.is_user), *(path.rpartition("/")[0] for path in placed)}
    named = [scope.path_of(path) for path in sorted({*folders, *settings_places(is_user=scope.is_user)})]
    named += [scope.root / IGNORE_BLOCK.file, scope.settings_file, scope.lock_file, *_trusted_roots(policy)]
    named += [] if scope.is_user else map(scope.path_of, project_signs())
    # Another build of agentpack may have the same version.
    named.append(Path(__file__))
    for path in named:
        real = os.path.realpath(path)
        # Every run makes its work folder in the store, so the store counts by what it holds.
        if os.path.exists(path) and real != str(scope.store):
            yield real, os.stat(path)
        if os.path.islink(path):
            yield str(path), os.lstat(path)
    for name in sorted(set(os.listdir(scope.store)) - {STATE_FOLDER}):
        yield from _walk(os.path.join(scope.store, name))
    for link in placed:
        yield from _walk(str(scope.path_of(link)))
        # A link may lead through others.
        yield link, os.stat(scope.path_of(link))


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    status = os.lstat(path)
    yield path, status
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path)):
            yield from _walk(f"{path}/{name}")


def _trusted_roots(policy: Policy) -> Iterator[Path]:
    yield public_root_path(user_policy_path().parent)
    for layer in policy.layers:
        folder = Path(layer.document.path).resolve().parent
        yield public_root_path(folder)
        identities = layer.table("identities").values()
        yield from (folder / identity["trusted_root"] for identity in identities if "trusted_root" in identity)
    # It brings a root of its own.
    sigstore = find_spec("sigstore")
    if sigstore is not None and sigstore.origin is not None:
        yield Path(sigstore.origin)


def _recall(record: Path, state: _State) -> Installation | None:
    with suppress(AgentpackError, OSError, ValueError, LookupError, TypeError, AttributeError):
        status = record.lstat()
        # A cache may be shared with other users.
        if status.st_uid == os.geteuid() and time.time() - status.st_mtime < _RECALLED_FOR:
            data = json.loads(read_limited(record, limits.RECORD_BYTES))
            if data["state"] == state.digest:
                return _result_in(data)
    return None


def _remember(record: Path, state: _State, result: Installation) -> None:
    packages = [asdict(package) for package in result.packages]
    findings = [finding.to_json() for finding in result.findings]
    content = json.dumps({"state": state.digest, "packages": packages, "findings": findings})
    if _result_in(json.loads(content)) != result:
        return
    with suppress(OSError):
        for folder in (record.parent.parent, record.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(record, content.encode(), mode=0o600)


def _result_in(data: dict[str, Any]) -> Installation:
    packages = []
    for members in data["packages"]:
        placements = tuple(map(_placed_in, members["placements"]))
        packages.append(Package(**_with_tuples(members | {"placements": placements})))
    return Installation(
        packages=tuple(packages),
        outcomes={package.name: "ready" for package in packages},
        findings=tuple(Finding(**members) for members in data["findings"]),
    )


def _placed_in(members: dict[str, Any]) -> Placed:
    return Placed(**_with_tuples(members | {"parts": [Part(**part) for part in members["parts"]]}))


def _with_tuples(members: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in members.items()}
