"""Links, copies and settings entries: only ours is touched, and a killed run is finished by the next."""

import errno
import json
import os
import shutil
import subprocess
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from agentpack.bundle.contents import open_tree
from agentpack.bundle.lock import Entry, Lock
from agentpack.core.about import RECEIPT_PATH, STORE_PATH
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, StorageError, UsageError
from agentpack.frameworks.placement import Generated, Link, Placement, Setting
from agentpack.packages import link_plan, settings_plan
from agentpack.packages.ownership import adopt
from agentpack.packages.placement_plan import plan_placements
from agentpack.packages.receipt import Bounds, Key, Receipt, parse_receipt, read_receipt
from agentpack.packages.scope import Scope

GOLDEN = Path(__file__).parent / "golden" / "packages-v1" / "receipt.json"
MCP = b'{\n  // mine\n  "mcpServers": {\n    "mine": {"command": "x"}\n  }\n}\n'


class Package(NamedTuple):
    name: str = "kit"
    skills: tuple = ("plan",)
    server: str | None = "db"
    text: str = "one"

    @property
    def files(self):
        return {f"skills/{skill}/{name}": self.text.encode() for skill in self.skills for name in ("SKILL.md", "a/b")}

    @property
    def contents(self):
        lock = Lock({path: Entry(digest_of(data), len(data)) for path, data in self.files.items()})
        return SimpleNamespace(lock=lock, tree=open_tree(lock, self.files.get, self.files.get))

    @property
    def placement(self):
        folder, wrapper = f"{STORE_PATH}/{self.name}", f"{STORE_PATH}/.wrappers/{self.name}"
        links = [Link(f".agents/skills/{skill}", f"{folder}/skills/{skill}") for skill in self.skills]
        links += [Link(f"{wrapper}/skills", f"{folder}/skills"), Link(f".claude/skills/{self.name}", wrapper)]
        value = {"command": f"secret-{self.text}"}
        settings = (
            Setting(".mcp.json", ("mcpServers", self.server), value),
            Setting(".codex/config.toml", ("mcp_servers", self.server), value),
        )
        generated = (Generated(f"{wrapper}/meta/plugin.json", self.text.encode()),)
        return Placement(self.name, "codex", tuple(links), generated, settings if self.server else ())


class Project:
    def __init__(self, root):
        root.mkdir()
        self.root = root.resolve()
        self.scope = Scope(self.root, self.root, is_user=False)

    def write(self, path, content=b"mine"):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(target)

    def read(self, path):
        return (self.root / path).read_bytes()

    def tree(self):
        found = {}
        for folder, folders, files in os.walk(self.root):
            for path in (Path(folder, name) for name in folders + files):
                name = path.relative_to(self.root).as_posix()
                if path.is_symlink():
                    found[name] = os.readlink(path)
                else:
                    found[name] = path.is_file() and (path.read_bytes(), path.stat().st_mode)
        return found

    def plan(self, *packages, placements=None, receipt=None, adopting=(), **options):
        placements = placements or [package.placement for package in packages]
        contents = {package.name: package.contents for package in packages}
        receipt = receipt or read_receipt(self.scope)
        return plan_placements(self.scope, receipt, placements, contents, adopting=adopting, **options)

    def prepare(self, *packages, **options):
        plan = self.plan(*packages, **options)
        assert plan.refusals == ()
        plan.claim()
        for name in read_receipt(self.scope).packages:
            shutil.rmtree(self.scope.store / name, ignore_errors=True)
        for package in packages:
            for path, data in package.files.items():
                self.write(f"{STORE_PATH}/{package.name}/{path}", data)
        return plan

    def sync(self, *packages, **options):
        findings = self.prepare(*packages, **options).apply()
        assert self.plan(*packages, placements=options.get("placements")).drift == ()
        return findings

    def refusal(self, *packages, **options):
        before = self.tree()
        plan = self.plan(*packages, **options)
        with pytest.raises(CheckFailed) as failure:
            plan.claim()
        assert self.tree() == before
        return str(failure.value)

    def seen_by_git(self):
        subprocess.run(["git", "init", "-q"], cwd=self.root, check=True)
        command = ["git", "ls-files", "-z", "--others", "--exclude-standard"]
        return set(subprocess.check_output(command, cwd=self.root, text=True).split("\0")) - {""}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTPACK_LINKS", raising=False)
    return Project(tmp_path / "site")


@pytest.fixture(params=["", "copy"])
def mode(request, site, monkeypatch):
    monkeypatch.setenv("AGENTPACK_LINKS", request.param)
    return request.param


@pytest.mark.parametrize(
    "files",
    [
        {},
        {".mcp.json": MCP, ".gitignore": b"dist", ".codex/config.toml": b"# c\nmodel = 'x'\n", ".claude/skills/a": b""},
        {".mcp.json": b'{"mcpServers": {}}', ".gitignore": b"", ".codex/config.toml": b""},
        {".mcp.json": b"{}\r\n", ".agents/notes": b"n"},
    ],
)
def test_add_update_and_remove_give_back_the_same_tree(site, mode, files):
    for path, content in files.items():
        site.write(path, content)
        (site.root / path).chmod(0o640)
    before = site.tree()
    other = Package("other", ("draw",), "web")
    site.sync(Package(), other)
    assert (site.root / ".agents/skills/plan").is_symlink() == (mode != "copy")
    assert b"secret" not in site.read(RECEIPT_PATH)
    site.sync(Package(skills=("plan", "new"), text="two"), other)
    assert site.read(".agents/skills/plan/a/b") == site.read(".claude/skills/kit/skills/new/SKILL.md") == b"two"
    assert site.read(".claude/skills/kit/meta/plugin.json") == b"two"
    assert b"secret-two" in site.read(".codex/config.toml")
    site.sync(other)
    site.sync()
    assert site.tree() == before


def test_a_run_with_nothing_to_do_writes_nothing(site, mode, monkeypatch):
    site.sync(Package())
    monkeypatch.setattr(os, "replace", lambda *_: pytest.fail("something was written"))
    assert site.plan(Package()).apply() == []


def test_git_sees_the_same_files_with_links_and_copies(site, mode):
    site.write(".agents/skills/a1x/SKILL.md")
    site.sync(Package(skills=("a[1]*", "#b ", "!é?")))
    assert site.seen_by_git() == {".gitignore", ".mcp.json", ".codex/config.toml", ".agents/skills/a1x/SKILL.md"}
    assert b"\n/.agents/skills/a\\[1]\\*\n" in site.read(".gitignore")


def test_the_users_links_are_written_through(site, mode):
    site.write("deep/er/mcp.json", MCP)
    site.link(".mcp.json", "deep/er/mcp.json")
    site.link(".claude/skills", "../deep/er")
    before = site.tree()
    site.sync(Package())
    assert site.read("deep/er/kit/skills/plan/SKILL.md") == b"one"
    assert b"secret-one" in site.read("deep/er/mcp.json")
    assert not any("kit" in path for path in site.seen_by_git())
    shutil.rmtree(site.root / ".git")
    site.sync()
    assert site.tree() == before


def test_two_links_on_one_real_path(site, mode):
    site.link(".claude/skills", "../.agents/skills")
    before = site.tree()
    links = [Link(f"{tool}/skills/plan", f"{STORE_PATH}/kit/skills/plan") for tool in (".agents", ".claude")]
    site.sync(Package(), placements=[Placement("kit", "codex", tuple(links))])
    assert site.read(".claude/skills/plan/SKILL.md") == b"one"
    assert [finding.severity for finding in site.sync(Package(skills=("kit",)))] == ["warning"]
    assert site.read(".claude/skills/kit/skills/kit/SKILL.md") == b"one"
    site.sync()
    assert site.tree() == before


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (".agents/skills/plan/SKILL.md", b"", '"kit" needs this place, which your own .agents/skills/plan'),
        (".agents/skills/PLAN/SKILL.md", b"", "your own .agents/skills/PLAN"),
        (".mcp.json", b'{"mcpServers": {"db": {}}}', '"kit" needs mcpServers.db, and your own mcpServers.db'),
        (".mcp.json", b'{"mcpServers": {"DB": {}}}', "your own mcpServers.DB"),
        (".mcp.json", b'{"mcpServers": {"db": {"command": "secret-one"}}}', "your own mcpServers.db"),
        (".mcp.json", b'{"mcpServers": {"db": null}}', "is null"),
        (".mcp.json", b"{broken", ".mcp.json"),
        (".mcp.json/inner", b"", "not a regular file"),
        (".claude", b"", ".claude is not a folder"),
        (".codex", b"", ".codex is not a folder"),
        (".agents", b"", ".agents is not a folder"),
    ],
)
def test_what_is_in_the_way_is_refused_even_with_force(site, path, content, expected):
    site.write(path, content)
    assert expected in site.refusal(Package(), force=True)


@pytest.mark.parametrize("other", [("plan", None), ("Plan", None), ("draw", "db"), ("draw", "DB")])
def test_a_clash_between_packages_names_both(site, other):
    site.sync(Package())
    message = site.refusal(Package(), Package("other", other[:1], other[1], "two"))
    assert '"kit"' in message
    assert '"other"' in message


def test_an_unwritable_folder_is_refused(site, monkeypatch):
    site.write(".claude/skills/mine")
    # Permissions do not stop root, who may be running these tests.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "skills")
    assert "you may not write to .claude/skills" in site.refusal(Package())


def test_links_that_lead_astray_are_refused(site, tmp_path):
    site.link(".claude/skills", f"../{STORE_PATH}/kit")
    assert "leads into or out of" in site.refusal(Package())
    site.link(".codex", tmp_path)
    with pytest.raises(CheckFailed, match="out of the project"):
        site.plan(Package())


def test_a_link_that_already_leads_there_is_ours(site):
    site.link(".agents/skills/plan", site.root / STORE_PATH / "kit/skills/plan")
    site.sync(Package())
    site.sync()
    assert not os.path.lexists(site.root / ".agents/skills/plan")


def test_a_fresh_clone_adopts_a_teammates_entries(site, tmp_path):
    site.write(".mcp.json", MCP)
    site.write(".gitignore", b"dist\n")
    site.sync(Package())
    committed = {path: site.read(path) for path in site.seen_by_git()}
    installing, removing = Project(tmp_path / "installing"), Project(tmp_path / "removing")
    for path, content in committed.items():
        installing.write(path, content)
        removing.write(path, content)
    installing.sync(Package(), adopting=["kit"])
    assert {path: installing.read(path) for path in installing.seen_by_git()} == committed
    removing.sync(receipt=adopt(removing.scope, read_receipt(removing.scope), [Package().placement]))
    assert (removing.read(".mcp.json"), removing.read(".gitignore")) == (MCP, b"dist\n")


@pytest.mark.parametrize("then", [(), (Package(),)])
@pytest.mark.parametrize(
    ("path", "old"),
    [(".mcp.json", b"one"), (".agents/skills/plan/a/b", b"one")],
)
def test_an_edit_is_refused_or_saved(site, monkeypatch, path, old, then):
    monkeypatch.setenv("AGENTPACK_LINKS", "copy")
    site.sync(Package())
    site.write(path, site.read(path).replace(old, b"edited"))
    assert site.plan(Package()).drift
    assert "install-edited" in site.refusal(*then)
    assert "backup-1" in site.sync(*then, force=True)[0].message
    saved = (site.root / STORE_PATH / ".agentpack/backup-1").rglob("*")
    assert any(file.is_file() and b"edited" in file.read_bytes() for file in saved)
    assert not any("backup" in name for name in site.seen_by_git())


def test_changes_between_plan_and_apply_are_kept(site):
    plan = site.prepare(Package())
    site.write(".mcp.json", MCP)
    plan.apply()
    plan = site.prepare()
    (site.root / ".agents/skills/plan").unlink()
    site.write(".agents/skills/plan/SKILL.md")
    with pytest.raises(CheckFailed, match="something else changed"):
        plan.apply()
    site.sync()
    assert (site.read(".mcp.json"), site.read(".agents/skills/plan/SKILL.md")) == (MCP, b"mine")


def test_only_a_lack_of_links_leads_to_copies(site, monkeypatch):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "symlink", fail)
    code = errno.ENOSPC
    with pytest.raises(StorageError):
        site.sync(Package())
    code = errno.EPERM
    site.sync(Package())
    assert ".agents/skills/plan" in read_receipt(site.scope).copies
    monkeypatch.setenv("AGENTPACK_LINKS", "cpy")
    with pytest.raises(UsageError):
        site.plan()


SKILL = f"{STORE_PATH}/kit/skills/plan"


def only(links=(), generated=(), settings=()):
    return {"placements": [Placement("kit", "codex", tuple(links), tuple(generated), tuple(settings))]}


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        (only([Link("src/plan", SKILL)]), "path-unsafe"),
        (only(settings=[Setting("package.json", ("scripts", "test"), "run")]), "path-unsafe"),
        (only([Link(".agents/skills/plan", SKILL), Link(".agents/skills/plan/inner", SKILL)]), "install-clash"),
    ],
)
def test_a_placement_stays_where_the_tools_look(site, parts, code):
    assert code in site.refusal(Package(), **parts)


def test_two_links_of_one_package_cannot_differ_only_in_case(site):
    site.link(".agents/skills", "../.claude/skills")
    links = [Link(".agents/skills/plan", SKILL), Link(".claude/skills/Plan", f"{STORE_PATH}/kit")]
    assert "install-clash" in site.refusal(Package(), **only(links))


def test_an_edited_copy_that_is_no_file_is_refused_even_by_force(site, monkeypatch):
    monkeypatch.setenv("AGENTPACK_LINKS", "copy")
    site.sync(Package())
    shutil.rmtree(site.root / ".agents/skills/plan")
    os.mkfifo(site.root / ".agents/skills/plan")
    assert "neither a file nor a folder" in site.refusal(force=True)


def test_a_link_of_ours_is_not_looked_for_inside_a_package(site):
    site.sync(Package())
    shutil.rmtree(site.root / ".agents/skills")
    site.link(".agents/skills", "packages/kit/skills")
    site.plan().apply()
    assert site.read(f"{SKILL}/SKILL.md") == b"one"


def test_a_settings_file_that_leads_into_a_package_is_refused(site):
    site.link(".mcp.json", f"{STORE_PATH}/kit/.mcp.json")
    assert "destination-blocked" in site.refusal(Package())


def test_a_settings_file_that_cannot_be_read_or_written_is_refused(site, monkeypatch):
    def deny(*_):
        raise PermissionError

    site.write(".mcp.json", MCP)
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != ".mcp.json")
    assert "it is read-only" in site.refusal(Package())
    monkeypatch.setattr(settings_plan, "read_limited", deny)
    assert "you may not read it" in site.refusal(Package())


def test_an_entry_that_is_edited_after_the_plan_stays(site):
    site.sync(Package())
    plan = site.prepare()
    edited = site.read(".mcp.json").replace(b"one", b"edited")
    site.write(".mcp.json", edited)
    with pytest.raises(CheckFailed, match="something else changed"):
        plan.apply()
    assert site.read(".mcp.json") == edited


@pytest.mark.parametrize("left", [None, MCP])
def test_an_entry_that_is_removed_after_the_plan_is_no_obstacle(site, left):
    site.sync(Package())
    plan = site.prepare()
    (site.root / ".mcp.json").unlink()
    if left:
        site.write(".mcp.json", left)
    plan.apply()
    assert {path: site.read(path) for path in site.tree()} == ({".mcp.json": left} if left else {})


def test_an_empty_part_that_we_made_is_cleared_away(site):
    site.sync(Package())
    site.write(".mcp.json", b'{"mcpServers": {}}')
    assert any("an empty part" in finding.message for finding in site.plan().drift)
    site.sync()
    assert site.tree() == {}


def test_a_skipped_settings_file_is_not_touched(site):
    site.write(".mcp.json", b"{ damaged")
    site.prepare(Package(), skipped=[".mcp.json"]).apply()
    assert (site.read(".mcp.json"), b"secret-one" in site.read(".codex/config.toml")) == (b"{ damaged", True)


def test_the_ignore_lines_of_an_unknown_held_package_stay(site):
    site.sync(Package())
    before = site.read(".gitignore")
    site.plan(receipt=Receipt(), held=None).apply()
    assert site.read(".gitignore") == before


def test_a_gitignore_that_is_a_link_gets_a_warning(site):
    site.write("ignored", b"")
    site.link(".gitignore", "ignored")
    assert [finding.code for finding in site.sync(Package())] == ["install-not-ignored"]


def test_a_value_that_json_cannot_hold_still_has_its_own_digest():
    assert settings_plan.digest_of_value({(1, 2): "a"}) != settings_plan.digest_of_value({(1, 2): "b"})


class Killed(BaseException):
    pass


def apply_until(plan, steps):
    """Whether it was killed. From then on every change fails, so no clean-up runs either."""
    taken = count()

    def mortal(function):
        def call(*arguments, **options):
            if next(taken) >= steps:
                raise Killed
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "symlink", "unlink", "rmdir", "mkdir", "fsync", "chmod"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        try:
            plan.apply()
        except Killed:
            return True
    return False


FIRST, SECOND = (Package(),), (Package(skills=("Plan",), server="DB", text="two"),)


@pytest.mark.parametrize("goes_back", [False, True])
@pytest.mark.parametrize(("old", "new"), [((), FIRST), (FIRST, SECOND), (FIRST, ())], ids=["add", "update", "remove"])
def test_a_run_killed_at_any_step_is_finished(tmp_path, monkeypatch, mode, old, new, goes_back):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    start, clean = Project(tmp_path / "start"), Project(tmp_path / "clean")
    goal = old if goes_back else new
    for project, packages in ((start, old), (clean, goal)):
        project.write(".mcp.json", MCP)
        project.sync(*packages)
    for steps in count():
        project = Project(tmp_path / str(steps))
        shutil.copytree(start.root, project.root, symlinks=True, dirs_exist_ok=True)
        was_killed = apply_until(project.prepare(*new), steps)
        project.prepare(*goal).apply()
        assert project.tree() == clean.tree(), steps
        if not was_killed:
            break
    assert steps > 10


@pytest.mark.parametrize("edited", ["before the plan", "as it is moved aside"])
def test_a_run_killed_at_any_step_loses_no_edit_of_a_copy(tmp_path, monkeypatch, edited):
    monkeypatch.setenv("AGENTPACK_LINKS", "copy")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    skill, look_at = ".agents/skills/plan/SKILL.md", link_plan._look_at

    def look_then_edit(real):
        found = look_at(real)
        if real == (project.root / skill).parent and real.exists():
            project.write(skill, b"edited")
        return found

    for steps in count():
        project = Project(tmp_path / str(steps))
        project.sync(Package())
        if edited == "before the plan":
            project.write(skill, b"edited")
        plan = project.prepare(force=True)
        with monkeypatch.context() as patch:
            if edited != "before the plan":
                patch.setattr(link_plan, "_look_at", look_then_edit)
            was_killed = apply_until(plan, steps)
        was_edited = any(file.read_bytes() == b"edited" for file in project.root.rglob("SKILL.md"))
        assert was_edited or edited != "before the plan"
        project.prepare(force=True).apply()
        saved = [file.read_bytes() for file in project.scope.store.glob(f".agentpack/backup-*/{skill}")]
        assert saved == ([b"edited"] if was_edited else []), steps
        if not was_killed:
            break
    assert was_edited
    assert steps > 10


def test_the_golden_receipt_opens_whole():
    receipt = parse_receipt(GOLDEN.read_bytes(), Bounds(is_user=False))
    assert receipt.to_bytes() == GOLDEN.read_bytes()
    assert all(receipt)
    # The ways in which digests are made are part of the format.
    assert receipt.settings[Key(".mcp.json", ("mcpServers", "db"))] == {digest_of(b'{"command": "secret-one"}')}


def test_the_golden_receipt_still_owns_what_it_described(site, monkeypatch):
    site.sync(Package())
    monkeypatch.setenv("AGENTPACK_LINKS", "copy")
    site.sync(Package())
    site.write(RECEIPT_PATH, GOLDEN.read_bytes())
    site.sync()
    assert site.tree() == {}


@pytest.mark.parametrize(
    "forged",
    [
        {"version": "1"},
        {"version": 2},
        {"packages": ["../../src"]},
        {"packages": ["kit+/.."]},
        {"packages": [[]]},
        {"links": ["src/main.py"]},
        {"links": [".claude/skills"]},
        {"links": [".claude/skills/../../x"]},
        {"links": None},
        {"copies": {f"{STORE_PATH}/kit/skills": []}},
        {"copies": {".claude/skills/a": ["x"]}},
        {"generated": {RECEIPT_PATH: []}},
        {"generated": {".claude/skills/a": []}},
        {"settings": [{"file": "package.json", "key": ["name"], "digests": []}]},
        {"settings": [{"file": ".mcp.json", "key": ["mcpServers"], "digests": []}]},
        {"settings": [{"file": [], "key": [{}]}]},
        {"madeFolders": ["/tmp"]},
        {"madeFiles": ["README.md"]},
        {"madeKeys": [{"file": ".mcp.json", "key": []}]},
    ],
)
def test_a_forged_receipt_is_refused(site, forged):
    site.write(RECEIPT_PATH, json.dumps(json.loads(GOLDEN.read_bytes()) | forged).encode())
    with pytest.raises(CheckFailed, match=r"receipt-invalid|format-unsupported"):
        read_receipt(site.scope)


def test_a_receipt_cannot_claim_what_is_the_users(site):
    site.write(".agents/skills/plan/SKILL.md")
    site.link(".claude/skills/kit", "../../.agents/skills/plan")
    site.write(".mcp.json", MCP)
    before = site.tree()
    site.write(RECEIPT_PATH, GOLDEN.read_bytes())
    assert "install-edited" in site.refusal()
    site.write(RECEIPT_PATH, json.dumps(json.loads(GOLDEN.read_bytes()) | {"copies": {}}).encode())
    site.sync()
    assert site.tree() == before


def test_a_link_to_one_file_and_one_to_a_whole_package(site, mode):
    links = (
        Link(".claude/agents/plan.md", f"{STORE_PATH}/kit/skills/plan/SKILL.md"),
        Link(".claude/skills/kit", f"{STORE_PATH}/kit"),
    )
    for text in ("one", "two"):
        site.sync(Package(text=text), placements=[Placement("kit", "claude-code", links)])
        assert site.read(".claude/agents/plan.md") == site.read(".claude/skills/kit/skills/plan/a/b") == text.encode()
    site.sync()
    assert site.tree() == {}


def test_at_user_scope_links_lead_anywhere_and_nothing_is_ignored(site, tmp_path, mode):
    site.scope = site.scope._replace(is_user=True)
    dotfiles = Project(tmp_path / "dotfiles")
    dotfiles.write("claude/settings.json", b"{}")
    dotfiles.write("claude.json", MCP)
    site.link(".claude", dotfiles.root / "claude")
    site.link(".claude.json", dotfiles.root / "claude.json")
    before = site.tree(), dotfiles.tree()
    link = Link(".claude/skills/plan", f"{STORE_PATH}/kit/skills/plan")
    setting = Setting(".claude.json", ("mcpServers", "db"), {"command": "serve"})
    site.sync(Package(), placements=[Placement("kit", "claude-code", (link,), (), (setting,))])
    assert dotfiles.read("claude/skills/plan/SKILL.md") == b"one"
    assert b"serve" in dotfiles.read("claude.json")
    assert ".gitignore" not in site.tree()
    site.sync()
    assert (site.tree(), dotfiles.tree()) == before
