"""Patterns for the identity in a certificate: which are safe to trust, and what they match."""

import re

# What a regular expression would be written with. A dot before a star is left to versions, as in `v1.*`.
_REGEX_SYNTAX = re.compile(r"[\\^$()\[\]{}|?]|\.\+|(?<![0-9])\.\*")
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?"
_EMAILS_OF_ONE_DOMAIN = re.compile(r"[^@/:]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+")
_URIS_OF_ONE_OWNER = re.compile(rf"[a-z][a-z0-9+.-]*://{_HOST}/[^/*@]+/.*")
_ISSUER = re.compile(rf"https?://{_HOST}(?:/[^*?#]*)?")

# CircleCI names the customer's project in the fourth part of the path, or the customer in the issuer.
_CIRCLECI = "https://circleci.com/"
_ONE_CIRCLECI_PROJECT = re.compile(r"https://circleci\.com/api/v2/projects/[^/*]+/.*")
_ONE_CIRCLECI_CUSTOMER = re.compile(r"https://oidc\.circleci\.com/org/[^/]+/?")
# Where anyone can get an address, for a person or for a cloud's service account.
_OPEN_DOMAINS = re.compile(
    r"(?:gmail|googlemail|outlook|hotmail|live|msn|yahoo|aol|icloud|me|protonmail|fastmail|qq|163)\.com"
    r"|(?:proton|pm)\.me|gmx\.(?:com|de|net)|users\.noreply\.git(?:hub|lab)\.com"
    r"|(?:appspot|cloudbuild|cloudservices|developer|gcp-sa-[a-z0-9-]+\.iam)\.gserviceaccount\.com",
    re.IGNORECASE,
)


def check_pattern(pattern: str) -> None:
    """Raises `ValueError` unless the pattern names one identity, one email domain or one owner's URIs."""
    if not _is_one_word(pattern):
        raise ValueError("an identity must not be empty, or have spaces or hidden characters")
    if _REGEX_SYNTAX.search(pattern):
        raise ValueError("an identity is not a regular expression: write it out, with * as the only wildcard")
    if "*" not in pattern or _EMAILS_OF_ONE_DOMAIN.fullmatch(pattern) or _URIS_OF_ONE_OWNER.fullmatch(pattern):
        return
    raise ValueError(
        "this identity could match strangers: a * may stand before the @ of an email address (*@example.com), "
        "or after the owner in a URL (https://github.com/example/*)"
    )


def check_one_customer(pattern: str, issuer: str) -> None:
    """Raises `ValueError` if a well-formed pattern spans an issuer's customers.

    It is apart from `check_pattern`, so that a stored policy with such an entry opens, and the rest of it applies.
    """
    if "*" not in pattern:
        return
    if _EMAILS_OF_ONE_DOMAIN.fullmatch(pattern) and _OPEN_DOMAINS.fullmatch(pattern.partition("@")[2]):
        raise ValueError("this identity could match strangers: anyone can get an address there, so write it out")
    names_customer = _ONE_CIRCLECI_PROJECT.fullmatch(pattern) or _ONE_CIRCLECI_CUSTOMER.fullmatch(issuer)
    if pattern.startswith(_CIRCLECI) and not names_customer:
        raise ValueError(
            "this identity could match strangers: it fits every customer of CircleCI, so name the project "
            "(https://circleci.com/api/v2/projects/ID/*)"
        )


def check_issuer(issuer: str) -> None:
    """Raises `ValueError` unless it is a URL that can be compared exactly."""
    if not _is_one_word(issuer) or not _ISSUER.fullmatch(issuer):
        raise ValueError(
            "an issuer is one exact http(s) URL with no wildcard and no user, "
            "such as https://token.actions.githubusercontent.com"
        )


def matches(pattern: str, identity: str) -> bool:
    """A `*` stops at an `@`, so that a branch's name cannot pose as a workflow's. At the very end it takes all."""
    if "*" not in pattern:
        return pattern == identity
    if _EMAILS_OF_ONE_DOMAIN.fullmatch(pattern) and "/" in identity:
        return False
    wanted, parts = pattern.split("@"), identity.split("@")
    if pattern.endswith("*"):
        parts = parts[: len(wanted)]
    return len(wanted) == len(parts) and all(map(_part_matches, wanted, parts))


def may_overlap(first: str, second: str) -> bool:
    """`False` only if no identity matches both."""
    if "*" not in first or "*" not in second:
        return matches(first, second) or matches(second, first)
    shorter, longer = sorted((first.partition("*")[0], second.partition("*")[0]), key=len)
    return longer.startswith(shorter)


def _part_matches(pattern: str, text: str) -> bool:
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    if not text.startswith(first):
        return False
    # The earliest place for each piece leaves the most room for the rest, so nothing is tried twice.
    position = len(first)
    for piece in middle:
        found = text.find(piece, position)
        if found < 0:
            return False
        position = found + len(piece)
    return text.endswith(last, position)


def _is_one_word(text: str) -> bool:
    return text != "" and text.isprintable() and " " not in text
