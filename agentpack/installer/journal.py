"""A plan on disk, for finishing it after a kill. Whoever can write to the folder can forge one, so it is checked."""

import json
from collections.abc import Callable

from agentpack.bundle.lock import Entry
from agentpack.core.jsondata import parse_object
from agentpack.installer.plan import Plan, is_installable

_VERSION = 1


def encode_journal(plan: Plan) -> bytes:
    journal = {
        "version": _VERSION,
        "write": _spell_all(plan.write),
        "remove": [[_spell(path), entry.digest, entry.size, entry.executable, _spell(entry.link or "")]
                   for path, entry in plan.remove.items()],
        "backUp": [[_spell(path), reason] for path, reason in plan.back_up.items()],
        "removeFolders": _spell_all(plan.remove_folders),
        "witnesses": dict(plan.witnesses),
    }  # fmt: skip
    return json.dumps(journal).encode()


def decode_journal(content: bytes, may_write: Callable[[str], bool]) -> Plan:
    """Raises `ValueError` unless every path stays inside the root, and each one to write passes `may_write`."""
    journal = parse_object(content)
    if journal.get("version") != _VERSION:
        raise ValueError("another version of agentpack wrote it")
    try:
        plan = Plan(
            write=tuple(_read(path) for path in journal["write"]),
            remove={
                _read(path): Entry(digest, size, executable, _read(link) or None)
                for path, digest, size, executable, link in journal["remove"]
            },
            back_up={_read(path): str(reason) for path, reason in journal["backUp"]},
            remove_folders=tuple(_read(path) for path in journal["removeFolders"]),
            witnesses={path: tuple(digests) for path, digests in journal["witnesses"].items()},
        )
    except (KeyError, TypeError, AttributeError):
        raise ValueError("a part of it is missing or has the wrong type") from None
    paths = (*plan.write, *plan.remove, *plan.back_up, *plan.remove_folders, *plan.witnesses)
    if not all(map(is_installable, paths)) or not all(map(may_write, plan.write)):
        raise ValueError("it names a path that agentpack would not change")
    return plan


def _spell(name: str) -> str:
    """One character for each byte, as a user's file may have a name that is not UTF-8."""
    return name.encode(errors="surrogateescape").decode("latin-1")


def _spell_all(names: tuple[str, ...]) -> list[str]:
    return [_spell(name) for name in names]


def _read(spelled: str) -> str:
    return spelled.encode("latin-1").decode(errors="surrogateescape")
