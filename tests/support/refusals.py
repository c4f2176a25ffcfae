"""What a call refuses, in a form that is short to compare."""

import pytest

from agentpack.core.errors import CheckFailed


def places(findings):
    """Each finding's code and path."""
    return [(finding.code, finding.path) for finding in findings]


def refusal(function, *arguments, raises=CheckFailed, **options):
    """The one finding that the call fails with."""
    with pytest.raises(raises) as caught:
        function(*arguments, **options)
    (finding,) = caught.value.findings
    return finding


def refused(function, *arguments, raises=CheckFailed, **options):
    """The code and path of each finding that the call fails with."""
    with pytest.raises(raises) as caught:
        function(*arguments, **options)
    return places(caught.value.findings)
