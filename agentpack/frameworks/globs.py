"""Finds paths in a tree by the small glob language of the framework table."""

import re
from collections.abc import Iterator
from functools import cache

from agentpack.core.tree import Tree

_CHOICES = re.compile(r"\{([^}]*)\}")


def find(tree: Tree, root: str, glob: str) -> list[str]:
    """Files, or folders if `glob` ends in "/". Knows `*`, `**/` and `{a,b}`. `root` is `` or ends in "/"."""
    found: dict[str, None] = {}
    for plain in alternatives(glob):
        fixed, star, _ = plain.partition("*")
        if not star:
            path = root + plain.removesuffix("/")
            if tree.is_folder(path) if plain.endswith("/") else tree.is_file(path):
                found[path] = None
        elif paths := tree.starting_with(root + fixed):
            match = _regex(plain).match
            found |= {root + hit[1]: None for path in paths if (hit := match(path, len(root)))}
    return list(found)


def alternatives(glob: str) -> Iterator[str]:
    if group := _CHOICES.search(glob):
        for choice in group[1].split(","):
            yield from alternatives(glob[: group.start()] + choice + glob[group.end() :])
    else:
        yield glob


@cache
def _regex(glob: str) -> re.Pattern[str]:
    body = re.escape(glob.removesuffix("/")).replace(r"\*\*/", "(?:.+/)?").replace(r"\*", "[^/]*")
    return re.compile(f"({body})" + ("/" if glob.endswith("/") else "$"))
