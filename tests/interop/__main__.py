"""Prints what each tool sees after each step, and exits 1 on a miss. Name projects to run only those."""

import sys
import tempfile
from pathlib import Path

from tests.interop.sandbox import NoAnswer
from tests.interop.story import play
from tests.interop.tools import ASK

# Tools read each other's folders. So each gets a project to itself, where nothing placed for another can help it,
# and all share one, where none may see anything twice.
_TOOLS = {tool: [tool] for tool in ASK} | {"shared": list(ASK)}
_GLOBAL = "-global"
PROJECTS = {name + scope: tools for scope in ("", _GLOBAL) for name, tools in _TOOLS.items()}
ROW = "{:19} {:12} {:7} {:13} {:7} {}"


def run_project(name: str) -> int:
    """Returns the number of misses."""
    missed = 0
    # Outside this repository, because tools also search a project's parents.
    with tempfile.TemporaryDirectory(prefix="agentpack-interop-") as folder:
        try:
            for check in play(Path(folder).resolve(), PROJECTS[name], name.endswith(_GLOBAL)):
                verdict, detail = "ok", _shown(check.seen)
                if not check.is_met:
                    missed += 1
                    verdict, detail = "MISSED", f"{detail}; expected {_shown(check.expected)}"
                print(ROW.format(name, check.tool, check.step, check.subject, verdict, detail), flush=True)
        except NoAnswer as error:
            missed += 1
            print(ROW.format(name, "", "", "", "FAILED", error), flush=True)
    return missed


def _shown(things: list[str]) -> str:
    return " ".join(things) or "nothing"


def main(names: list[str]) -> int:
    if not set(names) <= set(PROJECTS):
        raise SystemExit(f"the projects are: {' '.join(PROJECTS)}")
    print(ROW.format("Project", "Tool", "After", "Part", "Result", "Seen"))
    missed = sum(run_project(name) for name in names or PROJECTS)
    print(f"{missed} missed")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
