"""The indexes of host and action patterns give the answers that trying every pattern gives."""

from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from agentpack.authority.wildcards import Wildcards
from agentpack.core.hosts import HostPatterns

HOSTS = st.tuples(
    st.sampled_from(["", "*."]),
    st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(".".join),
    st.sampled_from(["", ":443", ":80"]),
)
ACTIONS = st.text("ab*?[]!", max_size=5)


@given(st.lists(HOSTS, max_size=6), HOSTS)
def test_hosts(patterns, wanted):
    expected = any(
        fnmatchcase(wanted[0] + wanted[1], star + name) and port in ("", wanted[2]) for star, name, port in patterns
    )
    assert HostPatterns(map("".join, patterns)).covers("".join(wanted)) == expected


def test_spellings_of_one_host():
    assert HostPatterns(["*.Example.com.:0443"]).covers("API.example.com:443")
    assert not HostPatterns(["*.example.com:0"]).covers("api.example.com")


@settings(max_examples=300)
@given(st.sets(ACTIONS, max_size=12), ACTIONS)
def test_actions(patterns, name):
    assert sorted(Wildcards(patterns).matching(name)) == sorted(item for item in patterns if fnmatchcase(name, item))
