"""Installs, upgrades, a user's edits and kills, in any order: no byte of the user's is ever lost."""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import agentpack
from agentpack.installer.plan import WORK_PATH
from tests.support.installs import killed_at, texts
from tests.support.projects import write_files

# Each path is a file, a folder and a link in one release or another.
RELEASES = [
    {"a": "1", "b/c": "1", "d/e/f": "1", "g": Path("a")},
    {"a": "2", "b": "2", "d/e/f": "1", "g/h": "2"},
    {"a/c": "3", "b": Path("d"), "d/e": "3"},
]
PATHS = ["a", "a/c", "b", "b/c", "b/mine", "d", "d/e", "d/e/f", "d/mine", "g", "g/h", "mine", "AGENTS.md"]
releases = st.sampled_from(range(len(RELEASES)))
paths = st.sampled_from(PATHS)


class Site(RuleBasedStateMachine):
    def __init__(self, bundles, key, base):
        super().__init__()
        self.bundles, self.key = bundles, key
        self.site = Path(tempfile.mkdtemp(dir=base))
        self.folder = self.site / "agent"
        self.numbers = itertools.count()
        self.mine = set()
        self.unpack(0, backup=False)

    def teardown(self):
        shutil.rmtree(self.site)

    def unpack(self, release, backup):
        consent = {"allow_downgrade": True, "accept_authority": True, "backup_conflicts": backup}
        try:
            agentpack.unpack(self.bundles[release], self.folder, keys=[self.key], **consent)
        except agentpack.CheckFailed as refusal:
            errors = {found.code for found in refusal.findings if found.severity == "error"}
        else:
            return True
        assert (backup, errors) == (False, {"conflict"})
        return False

    def reachable(self, path):
        """Whether only real folders, or nothing at all, lie above `path`."""
        above = [self.folder / parent for parent in Path(path).parents]
        is_blocked = any(item.is_symlink() or item.is_file() for item in above)
        return (self.folder / ".agentpack/release.json").exists() and not is_blocked

    @rule(release=releases, backup=st.booleans())
    def upgrade(self, release, backup):
        before, was_settled = texts(self.site), not (self.folder / WORK_PATH).exists()
        if self.unpack(release, backup):
            assert texts(self.folder).items() >= RELEASES[release].items()
            assert all(name.startswith("agent") for name in os.listdir(self.site))
        elif was_settled:
            assert texts(self.site) == before
        assert not (self.folder / WORK_PATH).exists()

    @rule(release=releases, backup=st.booleans(), point=st.sampled_from(range(1, 56)))
    def kill(self, release, backup, point):
        killed_at(point, lambda: self.unpack(release, backup))

    @rule(path=paths, how=st.sampled_from(["append", "append", "link"]))
    def write(self, path, how):
        target, text = self.folder / path, f"<mine-{next(self.numbers)}>"
        if not self.reachable(path) or target.is_symlink() or target.is_dir():
            return
        if how == "link" and not target.exists():
            write_files(self.folder, {path: Path(text)})
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("a") as file:
                file.write(text)
        self.mine.add(text)

    @rule(path=paths, to=paths)
    def move(self, path, to):
        if self.reachable(path) and self.reachable(to) and not os.path.lexists(self.folder / to):
            with suppress(OSError):
                (self.folder / path).rename(self.folder / to)

    @rule()
    def start_again_elsewhere(self):
        if self.folder.exists():
            self.folder.rename(self.site / f"agent.retired-{next(self.numbers)}")

    @invariant()
    def nothing_of_the_users_is_lost(self):
        everything = "".join(map(str, texts(self.site).values()))
        assert [text for text in self.mine if text not in everything] == []


def test_no_byte_of_the_users_is_ever_lost(publisher, tmp_path):
    bundles = [publisher.release(files, f"{number}.0.0") for number, files in enumerate(RELEASES, 1)]
    run_state_machine_as_test(
        lambda: Site(bundles, publisher.pub, tmp_path), settings=settings(max_examples=20, stateful_step_count=25)
    )
