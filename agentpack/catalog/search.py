"""Finds a catalog's entries by name, or by words."""

from collections.abc import Sequence

from agentpack.catalog.contents import Entry
from agentpack.catalog.following import Catalogs
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.schema import suggestion


def search(catalogs: Catalogs, words: Sequence[str]) -> list[Entry]:
    """Those with every word in their name, description or skills. The better a name matches, the earlier it comes."""
    wanted = " ".join(words).casefold().split()

    def matches(entry: Entry) -> bool:
        text = " ".join((entry.name, entry.description, *entry.skills)).casefold()
        return all(word in text for word in wanted)

    def rank(entry: Entry) -> tuple[bool, int, str]:
        return [entry.name] != wanted, sum(word not in entry.name for word in wanted), entry.name

    return sorted(filter(matches, _entries(catalogs).values()), key=rank)


def entry_named(catalogs: Catalogs, name: str) -> Entry:
    entries = _entries(catalogs)
    if name not in entries:
        hint = suggestion(name, entries) or "`agentpack search` lists what it has"
        raise UsageError.of("not-in-catalog", "the catalog has no such package", path=name, hint=hint)
    return entries[name]


def _entries(catalogs: Catalogs) -> dict[str, Entry]:
    if not catalogs.policy.catalogs:
        hint = "run `agentpack trust follow REF --key PUB`"
        raise UsageError.of("catalog-missing", "your policy follows no catalog", hint=hint)
    if not catalogs.copies:
        raise CheckFailed(*catalogs.warnings, *catalogs.lapses)
    return catalogs.entries()
