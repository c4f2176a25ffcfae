"""The table of parts by tools."""

from agentpack import Part, Placed
from agentpack.cli.parts_table import parts_lines


def placed(tool, *parts, notes=()):
    return Placed(tool=tool, placed=(), left_out=(), secrets=("TOKEN",), notes=notes, parts=parts)


def parts(kind, amount, reason=""):
    return [Part(kind=kind, name=f"{kind[0]}{number}", placed=not reason, reason=reason) for number in range(amount)]


def test_fifty_parts_take_a_few_lines():
    skills, lacking = parts("skill", 29), parts("subagent", 20, "it has none")
    placements = [
        placed("one", *skills, *parts("subagent", 20), *parts("hook", 1)),
        placed("two", *skills, *lacking, *parts("hook", 1), notes=("restart it",)),
        placed("three", *skills, *lacking, *parts("hook", 1, "it cannot block"), notes=("restart it",)),
    ]
    assert list(parts_lines(placements, names_all=False)) == [
        "PARTS      one  two      three",
        "skills     29   29       29",
        "subagents  20   0 of 20  0 of 20",
        "hooks      1    1        0 of 1",
        "left out of two, three:",
        "  20 subagents (s0, s1, s2 and 17 more): it has none",
        "left out of three:",
        "  hook h0: it cannot block",
        "set: TOKEN",
        "note for two, three: restart it",
    ]
    assert "s18, s19)" in "".join(parts_lines(placements, names_all=True))
