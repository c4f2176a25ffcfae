"""The example marketplace and its workflow."""

from tests.support.tools import REPOSITORY, run_tool

EXAMPLE = REPOSITORY / "examples/team-marketplace"
WORKFLOW = EXAMPLE / ".github/workflows/agents.yml"


def test_actionlint_accepts_the_workflow():
    assert run_tool("actionlint", WORKFLOW).stdout == ""
