"""Fails if a mutant survives the tests and is not listed as equivalent, or is listed and does not survive."""

import argparse
import json
import os
import sys
import tomllib
from pathlib import Path

import pytest

from tests.mutation.mutants import mutants_of
from tests.mutation.trials import Trials

_EQUIVALENT = Path(__file__).with_name("equivalent")
_TESTS = (
    "test_reader_*.py",
    "test_verification_*.py",
    "test_installer_*.py",
    "test_placing.py",
    "test_policy.py",
    "test_refusals.py",
)


def guarded_files() -> list[Path]:
    """The same files that are held to full branch coverage."""
    patterns = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["coverage"]["run"]["include"]
    return sorted(path for pattern in patterns for path in Path().glob(pattern))


def listed_as_equivalent(only: str) -> set[tuple[str, str]]:
    listed = set()
    for path in _EQUIVALENT.glob("*.toml"):
        for entry in tomllib.loads(path.read_text())["equivalent"]:
            if not entry.get("reason"):
                sys.exit(f"{path}: an entry for {entry['function']} gives no reason")
            if only in entry["function"]:
                listed.update((entry["function"], line) for line in entry["lines"])
    return listed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("--only", default="", help="part of a dotted name, such as installer or bundle.tar.header")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("tests", nargs="*", help=f"test files; by default {', '.join(_TESTS)}")
    options = parser.parse_args()

    listed = listed_as_equivalent(options.only)
    mutants = [mutant for path in guarded_files() for mutant in mutants_of(path, options.only)]
    if not mutants:
        parser.error(f'no guarded function has "{options.only}" in its name')
    tests = options.tests or sorted(str(path) for pattern in _TESTS for path in Path("tests").glob(pattern))
    print(f"Trying {len(mutants)} mutants", flush=True)
    trials = Trials(mutants, options.jobs)
    if pytest.main(["-q", "-m", "not slow", "--capture=sys", *tests], plugins=[trials]) != pytest.ExitCode.OK:
        return 1

    for mutant in trials.stopped_by_limits:
        print(f"killed by a time limit or another signal in {mutant.name}: {json.dumps(mutant.after)}")
    unexplained = [mutant for mutant in trials.survivors if (mutant.name, mutant.after) not in listed]
    for mutant in sorted(unexplained, key=lambda mutant: (mutant.path, mutant.changed_lines.start)):
        print(f"{mutant.path}:{mutant.changed_lines.start}: survived in {mutant.name}")
        print(f"  was {json.dumps(mutant.before)}\n  now {json.dumps(mutant.after)}")
    stale = listed - {(mutant.name, mutant.after) for mutant in trials.survivors}
    for name, line in sorted(stale):
        print(f"listed as equivalent, but no such mutant survives in {name}: {json.dumps(line)}")
    killed = len(mutants) - len(trials.survivors)
    print(f"{killed} killed, {len(trials.survivors) - len(unexplained)} equivalent, {len(unexplained)} survived")
    if unexplained:
        print('Add a test for each survivor, or list its "now" line with a reason in tests/mutation/equivalent/.')
    return 1 if unexplained or stale else 0


if __name__ == "__main__":
    sys.exit(main())
