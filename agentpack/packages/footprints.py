"""The places that packages take outside their folders, by which a receipt is split between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agentpack.core.paths import parents
from agentpack.frameworks.placement import Placement
from agentpack.packages.receipt import Key, Receipt, package_of


@dataclass(frozen=True)
class Footprint:
    # Of links, copies and generated files.
    paths: frozenset[str] = frozenset()
    keys: frozenset[Key] = frozenset()

    @classmethod
    def of(cls, placements: Sequence[Placement], *, sharing_with: Sequence[Placement] = ()) -> "Footprint":
        """Without what one of `sharing_with` places in just the same way."""
        shared_files = {file for item in sharing_with for file in (*item.links, *item.generated)}
        shared_settings = [setting for item in sharing_with for setting in item.settings]
        paths = {link.path for item in placements for link in item.links if link not in shared_files}
        paths |= {file.path for item in placements for file in item.generated if file not in shared_files}
        settings = (setting for item in placements for setting in item.settings if setting not in shared_settings)
        return cls(frozenset(paths), frozenset(Key(setting.file, setting.key) for setting in settings))

    @classmethod
    def of_receipt(cls, receipt: Receipt) -> "Footprint":
        return cls(frozenset({*receipt.links, *receipt.copies, *receipt.generated}), frozenset(receipt.settings))

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.paths | other.paths, self.keys | other.keys)

    def __sub__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.paths - other.paths, self.keys - other.keys)


def split_receipt(receipt: Receipt, names: Iterable[str], footprint: Footprint) -> tuple[Receipt, Receipt]:
    """The part for these packages and this footprint, and the rest."""
    names = set(names)
    own = [folder for folder in receipt.packages if package_of(folder) in names]
    part = _within(receipt, own, footprint)
    rest = _within(receipt, set(receipt.packages).difference(own), Footprint.of_receipt(receipt) - footprint)

    files = {key.file for key in part.settings}
    folders = {folder for path in (*Footprint.of_receipt(part).paths, *files) for folder in parents(path)}
    above = {Key(key.file, key.parts[:depth]) for key in part.settings for depth in range(len(key.parts))}
    part = part._replace(
        made_folders=receipt.made_folders & folders,
        made_files=receipt.made_files & files,
        made_keys=receipt.made_keys & above,
    )
    rest = rest._replace(
        made_folders=receipt.made_folders - folders,
        made_files=receipt.made_files - files,
        made_keys=receipt.made_keys - above,
    )
    return part, rest


def _within(receipt: Receipt, packages: Iterable[str], footprint: Footprint) -> Receipt:
    return Receipt(
        packages=tuple(sorted(packages)),
        links=receipt.links & footprint.paths,
        copies={path: digests for path, digests in receipt.copies.items() if path in footprint.paths},
        generated={path: digests for path, digests in receipt.generated.items() if path in footprint.paths},
        settings={key: digests for key, digests in receipt.settings.items() if key in footprint.keys},
    )
