"""Translates git's globs into regular expressions.

What follows a `*` or a `**` is taken at the first place where it fits, in an atomic group, unless it ends the name or
the path. A later place could only leave less for the rest, so nothing is lost, and no glob can take exponential time.
"""

# Not `pathspec`: it would ship files that git ignores. See `test_pathspec_would_ship_what_git_ignores`.

import re

_TOKEN = re.compile(
    r"""\*+
    | \\.
    | \[ [!^]?+ \]?+ (?: \[:[^\]]*:\] | \\. | [^\]\\] )*+ \]
    | .""",
    re.VERBOSE | re.DOTALL,
)
_BRACKET_MEMBER = re.compile(
    r"\[:(?P<class_name>[^\]]*):\] | \\?(?P<low>.) (?:-\\?(?P<high>.))?", re.VERBOSE | re.DOTALL
)
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class InvalidGlob(ValueError):
    """Git matches nothing with it: an open bracket, an unknown class, or a backslash at the end."""


def glob_to_regex(glob: str) -> str:
    """For a full match against a path, with `re.DOTALL`. It has no capturing group. Raises `InvalidGlob`."""
    names = _tokens_by_name(glob)
    # The stretches of the path between one `**/` and the next.
    stretches = [""]
    for tokens in names[:-1]:
        if _is_any_depth(tokens):
            stretches.append("")
        else:
            stretches[-1] += _name_to_regex(tokens) + "/"
    stretches[-1] += ".+" if _is_any_depth(names[-1]) else _name_to_regex(names[-1])
    return _joined(stretches, shortest_gap="(?:.+?/)??", any_gap="(?:.+/)?")


def _tokens_by_name(glob: str) -> list[list[str]]:
    names: list[list[str]] = [[]]
    for found in _TOKEN.finditer(glob):
        token = found[0]
        if token in ("[", "\\"):
            raise InvalidGlob(glob)
        if token in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)
    return names


def _is_any_depth(tokens: list[str]) -> bool:
    return len(tokens) == 1 and tokens[0].startswith("**")


def _name_to_regex(tokens: list[str]) -> str:
    # The stretches of the name between one `*` and the next.
    stretches = [""]
    for token in tokens:
        if token.startswith("*"):
            stretches.append("")
        elif token == "?":
            stretches[-1] += "[^/]"
        elif token.startswith("["):
            stretches[-1] += _bracket_to_regex(token[1:-1])
        else:
            stretches[-1] += re.escape(token[-1])
    return _joined(stretches, shortest_gap="[^/]*?", any_gap="[^/]*")


def _joined(stretches: list[str], shortest_gap: str, any_gap: str) -> str:
    if len(stretches) == 1:
        return stretches[0]
    first, *middle, last = stretches
    return first + "".join(f"(?>{shortest_gap}{stretch})" for stretch in middle) + any_gap + last


def _bracket_to_regex(inside: str) -> str:
    is_negated = inside.startswith(("!", "^"))
    members = "".join(map(_member_to_regex, _BRACKET_MEMBER.finditer(inside, int(is_negated))))
    return f"[^/{members}]" if is_negated else f"(?!/)[{members}]"


def _member_to_regex(member: re.Match[str]) -> str:
    class_name, low, high = member.group("class_name", "low", "high")
    if class_name is not None:
        if class_name not in _POSIX_CLASSES:
            raise InvalidGlob(member[0])
        return _POSIX_CLASSES[class_name]
    # To git, a range that runs backwards still holds its first character.
    if high is None or high < low:
        return re.escape(low)
    return f"{re.escape(low)}-{re.escape(high)}"
