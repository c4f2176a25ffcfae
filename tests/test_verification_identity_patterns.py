"""Which identity patterns and issuers may be trusted, and what they match."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentpack.trust.identity_patterns import check_issuer, check_one_customer, check_pattern, matches, may_overlap

RELEASE = "https://github.com/acme/*/.github/workflows/release.yml@refs/tags/*"


@pytest.mark.parametrize(
    "pattern",
    ["ci@acme.com", "*@acme.com", "ci-*+bot@acme.com", "https://github.com/acme/*", RELEASE, f"{RELEASE[:-1]}v1.*"],
)
def test_safe_patterns(pattern):
    assert check_pattern(pattern) is None


@pytest.mark.parametrize(
    ("reason", "patterns"),
    [
        ("strangers", "* ** *@* *acme.com ci@* *@*.acme.com *@acme.com* *@com */*@acme.com *://github.com/acme/x"),
        (
            "strangers",
            "https://* https://github.com/* https://github.com/acme* https://github.com//* https://*.a.b/c/d",
        ),
        ("strangers", "https://github.com/*/agents/x https://github.com*/acme/x https://github.com@evil.com/acme/*"),
        ("regular expression", r".* .+ .*@acme.com ^ci@acme.com$ ci@acme\.com (a|b)@acme.com https://a.com/acme/.*"),
    ],
)
def test_unsafe_patterns(reason, patterns):
    for pattern in patterns.split():
        with pytest.raises(ValueError, match=reason):
            check_pattern(pattern)


@pytest.mark.parametrize("text", ["", " ", "https://acme.com/a b", "https://acme.com/\n", "https://acme.com/\u202e"])
def test_blanks_and_hidden_characters(text):
    with pytest.raises(ValueError, match="empty"):
        check_pattern(text)
    with pytest.raises(ValueError, match="exact"):
        check_issuer(text)


def test_issuers():
    for issuer in ("https://accounts.google.com", "http://127.0.0.1:8080/realms/acme"):
        check_issuer(issuer)
    for issuer in ("*", "acme.com", "https://", "https://*.a.com", "https://a.com/*", "https://u@a.com", "ftp://a.com"):
        with pytest.raises(ValueError, match="exact"):
            check_issuer(issuer)


@pytest.mark.parametrize(
    ("pattern", "identity", "expected"),
    [
        ("ci@acme.com", "ci@acme.com", True),
        ("ci@acme.com", "CI@acme.com", False),
        ("*@acme.com", "ci@acme.com", True),
        ("*@acme.com", "ci@acme.com.evil.com", False),
        ("*@acme.com", "ci@evil.com@acme.com", False),
        ("*@acme.com", "https://evil.com/workflow@acme.com", False),
        ("https://github.com/acme/*", "https://github.com/acme/a/b.yml@refs/heads/main", True),
        ("https://github.com/acme/*", "https://github.com/acme-evil/a/b.yml@refs/heads/main", False),
        (RELEASE, "https://github.com/acme/a/.github/workflows/release.yml@refs/tags/pkg@1", True),
        (RELEASE, "https://github.com/acme/a/x.yml@refs/heads/b/.github/workflows/release.yml@refs/tags/1", False),
        ("*ci*@acme.com", "ci@acme.com", True),
        ("*-*-bot@acme.com", "a-b-bot@acme.com", True),
        # No character serves two pieces of the pattern.
        ("ci*ci@acme.com", "ci@acme.com", False),
        ("ci*ci*@acme.com", "ci@acme.com", False),
        ("*ci*ci@acme.com", "a-ci@acme.com", False),
    ],
)
def test_matching(pattern, identity, expected):
    assert matches(pattern, identity) is expected


@given(st.text("ab@*", max_size=7), st.text("ab@", max_size=7))
def test_it_agrees_with_a_regular_expression(pattern, identity):
    expression = pattern.replace("*", "[^@]*") + (".*" if pattern.endswith("*") else "")
    assert matches(pattern, identity) is bool(re.fullmatch(expression, identity))


def test_a_pattern_that_would_make_a_regular_expression_backtrack():
    assert not matches("*a" * 200 + "*b", "a" * 100_000)


def test_each_fixed_piece_between_wildcards_must_be_there():
    pattern = "https://github.com/acme/*/workflows/*.yml"
    assert matches(pattern, "https://github.com/acme/app/workflows/a.yml")
    assert not matches(pattern, "https://github.com/acme/app/other/a.yml")


def test_a_pattern_must_stay_with_one_customer():
    projects, shared = "https://circleci.com/api/v2/projects", "https://oidc.circleci.com"
    spanning = [
        f"{projects}/*",
        f"{projects}/7b*",
        f"{projects}/*/pipeline-definitions/1",
        "https://circleci.com/api/*",
    ]
    for pattern in (*spanning, "ci-*@GMail.com", "*@users.noreply.github.com", "*@cloudbuild.gserviceaccount.com"):
        with pytest.raises(ValueError, match="strangers"):
            check_one_customer(pattern, shared)
    for pattern in (f"{projects}/7b/*", "ci@gmail.com", "*@acme.com", "*@acme.iam.gserviceaccount.com", RELEASE):
        check_one_customer(pattern, shared)
    check_one_customer(f"{projects}/*", f"{shared}/org/1169")


@given(st.text("ab@*", max_size=4), st.text("ab@*", max_size=4), st.text("ab@", max_size=4))
def test_patterns_that_share_an_identity_may_overlap(first, second, identity):
    assert may_overlap(first, second) or not (matches(first, identity) and matches(second, identity))


def test_which_patterns_overlap():
    assert may_overlap(RELEASE, "https://github.com/acme/app/*")
    assert may_overlap("ci@acme.com", "*@acme.com")
    assert not may_overlap(RELEASE, "https://github.com/other/*")
    assert not may_overlap("*@acme.com", "ci@other.com")
