"""Where the tools' folders were when the user's own packages were placed, and the clearing of those that have moved.

The receipt names the usual paths. A record beside it tells where these really lay, if a variable had moved any.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from agentpack.core import limits
from agentpack.core.about import STORE_PATH
from agentpack.core.errors import CheckFailed, raise_on_errors
from agentpack.core.findings import Finding, info, warning
from agentpack.core.jsondata import parse_object, pretty
from agentpack.core.paths import parents
from agentpack.core.reading import read_limited
from agentpack.installer.replacement import write_file
from agentpack.packages.placement_plan import plan_placements
from agentpack.packages.receipt import Footprint, Receipt, split_receipt
from agentpack.packages.scope import Scope

RECORD_VERSION = 1


@dataclass(frozen=True)
class Move:
    """From the folders that the receipt was written for to those of this run. Mostly they are the same."""

    scope: Scope
    former: Scope
    # The two parts of the receipt.
    left_behind: Receipt
    staying: Receipt

    def apply(self, held: Collection[str], *, force: bool) -> list[Finding]:
        """It comes before anything is claimed in the new folders, so the record is always true of the receipt."""
        if self.former.relocations == self.scope.relocations:
            return []
        findings = self._clear(held, force=force) if self._moved_paths else []
        if self.scope.relocations:
            record = {"version": RECORD_VERSION, "folders": dict(self.scope.relocations)}
            write_file(self.scope.folders_file, pretty(record))
        else:
            self.scope.folders_file.unlink(missing_ok=True)
        return findings

    @property
    def _moved_paths(self) -> set[str]:
        footprint = Footprint.of_receipt(self.left_behind)
        return {*footprint.paths, *(key.file for key in footprint.keys)}

    def _clear(self, held: Collection[str], *, force: bool) -> list[Finding]:
        plan = plan_placements(self.former, self.left_behind, [], {}, adopting=(), force=force, kept=self.staying)
        raise_on_errors([self.former.with_real_path(finding) for finding in plan.refusals])
        findings = [self.former.with_real_path(finding) for finding in plan.apply()]
        used = {place for path in self._moved_paths for place in (path, *parents(path))}
        for usual in sorted(used & {*self.former.relocations, *self.scope.relocations}):
            message = f"your packages are taken out of this, as the tool now looks in {self.scope.path_of(usual)}"
            findings.append(info("install-moved", message, path=str(self.former.path_of(usual))))
        for name in held:
            message, hint = "it is held, so it is not placed in the new folders", "run `agentpack install --global`"
            findings.append(warning("install-moved", message, path=name, hint=hint))
        return findings


def find_move(scope: Scope, receipt: Receipt) -> Move:
    former = scope._replace(relocations=_recorded(scope.folders_file) if scope.is_user else {})
    if former.relocations == scope.relocations:
        return Move(scope, former, Receipt(), receipt)

    def has_moved(path: str) -> bool:
        """Another name for the same folder moves nothing."""
        return former.locate(path) != scope.locate(path)

    owned = Footprint.of_receipt(receipt)
    keys = frozenset(key for key in owned.keys if has_moved(key.file))
    paths = frozenset(path for path in owned.paths if has_moved(path.rpartition("/")[0]))
    return Move(scope, former, *split_receipt(receipt, (), Footprint(paths, keys)))


def _recorded(file: Path) -> Mapping[str, str]:
    try:
        record = parse_object(read_limited(file, limits.RECORD_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError:
        record = {}
    folders = record.get("folders")
    is_table = record.get("version") == RECORD_VERSION and isinstance(folders, dict)
    if not is_table or not all(
        isinstance(real, str) and Path(real).is_absolute() for real in record["folders"].values()
    ):
        hint = f"upgrade agentpack, or move {STORE_PATH} away and run `agentpack install --global`"
        raise CheckFailed.of("receipt-invalid", "this is no usable list of folders", path=str(file), hint=hint)
    return dict(record["folders"])
