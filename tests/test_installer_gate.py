"""The one gate, as a package and as an unpacked folder meet it."""

from dataclasses import replace

import pytest

from agentpack.authority.changes import Change
from agentpack.authority.cues import Cue
from agentpack.authority.diff import Diff
from agentpack.authority.snapshot import Snapshot, Verdict, nothing_like
from agentpack.bundle.facts import Application
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import warning
from agentpack.installer.gate import Consent, Predecessor, Review, check_authority, check_succession, in_words
from agentpack.sources.opening import open_intact
from agentpack.sources.source import TarballSource
from tests.support.publisher import Publisher

HOOK = Change("widened", "hooks", "run", "added", "grant")
PROSE = Change("widened", "content", "a.md", "changed", "content")
OLD = Predecessor(
    application=Application("com.example.kit", "2.0.0"),
    state="locked",
    described="this package is com.example.kit",
    other_application_hint="rename it",
    downgrade_hint="name it",
    package="kit",
)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    bundle = Publisher(tmp_path_factory.mktemp("gate")).build({})
    with open_intact(TarballSource(bundle, Context())) as opened:
        yield Snapshot(Verdict(False), opened.contents.record, contents=opened.contents)


@pytest.fixture
def review(release):
    return Review("kit", release, release, Diff((HOOK, PROSE), {}, ()))


def brief(findings):
    return [(found.severity, found.code, found.path) for found in findings]


def never_asked(_):
    raise AssertionError


def test_another_application_is_refused_whatever_is_allowed():
    with pytest.raises(CheckFailed) as refusal:
        check_succession(OLD, Application("com.example.other", "3.0.0"), allow_downgrade=True)
    assert brief(refusal.value.findings) == [("error", "other-application", "kit")]
    assert refusal.value.findings[0].hint == "rename it"


@pytest.mark.parametrize(("allowed", "severity", "hint"), [(False, "error", "name it"), (True, "warning", None)])
def test_an_older_version_needs_leave(allowed, severity, hint):
    findings = check_succession(OLD, Application("com.example.kit", "1.0.0"), allow_downgrade=allowed)
    assert brief(findings) == [(severity, "downgrade", "kit")]
    assert (findings[0].message, findings[0].hint) == ("1.0.0 is older than the locked 2.0.0", hint)


def test_a_version_with_no_order_counts_as_older():
    findings = check_succession(OLD, Application("com.example.kit", "nightly"), allow_downgrade=False)
    assert findings[0].message == "nightly cannot be shown to be newer than the locked 2.0.0"


def test_a_change_names_each_of_its_cues():
    cues = (Cue(name="download", line=1, text="curl"), Cue(name="blob", line=2, text="QUJD"))
    assert in_words(replace(HOOK, cues=cues)) == "hooks: run: added; download on line 1: curl; blob on line 2: QUJD"


@pytest.mark.parametrize(("answer", "severity"), [(True, "warning"), (False, "error")])
def test_one_answer_holds_for_a_package_and_its_plugins(review, answer, severity):
    reviews, asked = [replace(review, diff=Diff((), {}, ())), replace(review, name="kit+tool")], []
    findings = check_authority(reviews, Consent(confirm=lambda shown: asked.append(shown) or answer))
    assert asked == [reviews]
    assert brief(findings) == [(severity, "authority-widened", "kit+tool")] * 2
    assert [found.message for found in findings] == ["hooks: run: added", "content: a.md: changed"]
    # The person has just read the summary.
    assert findings[0].summary.lines == ()


def test_nobody_is_asked_about_what_is_accepted_already(review):
    findings = check_authority([review], Consent(accept_authority=True, confirm=never_asked))
    assert brief(findings) == [("warning", "authority-widened", "kit")] * 2
    assert findings[0].summary.finding.message == "you accepted 2 widening changes"
    assert findings[0].summary.lines[0] == f"Package kit: {review.new.record.facts.application}"


def test_an_approval_names_every_reviewer_and_needs_no_question(review):
    findings = check_authority([replace(review, approvers=("ann", "bo"))], Consent(confirm=never_asked))
    assert brief(findings) == [("info", "approved", "kit")]
    assert findings[0].message == 'the approval of "ann" and "bo" lets 2 widening changes pass'


def test_the_level_grants_lets_prose_pass_and_says_so(review):
    findings = check_authority([replace(review, level="grants")], Consent())
    assert brief(findings) == [("warning", "upgrade-level", "kit"), ("error", "authority-widened", "kit")]


@pytest.mark.parametrize(("name", "message"), [("kit", "kit: unread"), ("", "unread")])
def test_the_comparisons_own_findings_are_passed_on(review, name, message):
    diff = Diff((), {}, (warning("limit-exceeded", "unread"),))
    findings = check_authority([replace(review, name=name, diff=diff, approvers=("ann",))], Consent())
    assert [found.message for found in findings] == [message]


@pytest.mark.parametrize(
    ("name", "is_first", "command"),
    [("kit", True, "inspect"), ("", True, "inspect"), ("kit", False, "update --dry-run"), ("", False, "diff")],
)
def test_a_refusal_names_the_command_that_shows_the_review(review, release, name, is_first, command):
    review = replace(review, name=name)
    if is_first:
        review = replace(review, old=nothing_like(release))
    assert f"`agentpack {command}`" in check_authority([review], Consent())[0].hint
