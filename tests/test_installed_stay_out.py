"""A build leaves out the packages that were installed in its project."""

import json
from pathlib import Path

import pytest

from agentpack.builder.project import examine
from agentpack.builder.selection import Selection
from agentpack.builder.workspace import find_workspace
from agentpack.core.about import RECEIPT_PATH
from agentpack.packages.receipt import Receipt
from tests.support.projects import write_files, write_project
from tests.support.tools import commit_all

SKILL = "---\nname: a\ndescription: b\n---\n"
COPIES = {".claude/skills/copied/SKILL.md": SKILL, ".claude/agents/copied.md": "Help."}
STORE = {
    ".agents/packages/p/.claude-plugin/plugin.json": {"name": "p"},
    ".agents/packages/p/skills/a/SKILL.md": SKILL,
}
LINKS = {".claude/skills/p": Path("../../.agents/packages/p"), ".agents/skills/a": Path("../packages/p/skills/a")}
RECEIPT = Receipt(
    ("p",), frozenset(LINKS), dict.fromkeys((".claude/skills/copied", ".claude/agents/copied.md"), frozenset())
).to_bytes()
INSTALLED = {RECEIPT_PATH: RECEIPT, **STORE, **LINKS, **COPIES}


def shipped(folder, **options):
    return {file.path for file in Selection(folder, **options).files}


@pytest.mark.parametrize("in_git", [False, True])
@pytest.mark.parametrize("subfolder", [".", "apps/web"])
def test_nothing_brings_them_back(cli, tmp_path, in_git, subfolder):
    lines = "".join(f"!{name}\n" for name in ("packages/", "p", "a", ".agents/", f"{subfolder}/.agents/packages/"))
    project = write_project(tmp_path / "project", {".agentpackignore": lines, ".agents/skills/own/notes.md": "Mine."})
    before = shipped(project)
    write_files(project / subfolder, INSTALLED)
    write_files(project, {"shortcut": Path(subfolder, ".claude/skills/p")})
    if in_git:
        commit_all(project)
    assert shipped(project) == before
    cli.ok("build", project, "-o", tmp_path / "out.tar.gz")
    for path in (".agents/packages/p/skills/a/SKILL.md", ".claude/skills/p", ".agents/skills/a/SKILL.md", *COPIES):
        assert "installed by agentpack" in cli("files", project, "--why", f"{subfolder}/{path}").out


def test_a_folder_with_no_receipt_is_the_users_own(tmp_path):
    write_files(tmp_path, STORE | LINKS | {".agents/packages/.agentpack/backup-1/x": ""})
    assert shipped(tmp_path) == {*STORE, *LINKS}


@pytest.mark.parametrize("receipt", ["", "[]", {"version": 2}, {"copies": {"../x": []}}])
def test_a_damaged_receipt_stops_the_build(cli, tmp_path, receipt):
    project = write_project(tmp_path, INSTALLED | {RECEIPT_PATH: receipt})
    assert cli.refused("build", project).errors == ["receipt-invalid"]


def test_the_users_own_skill_ships_where_a_link_was(tmp_path):
    write_files(tmp_path, INSTALLED | {".claude/skills/p": None})
    assert shipped(write_files(tmp_path, {".claude/skills/p/SKILL.md": SKILL})) == {".claude/skills/p/SKILL.md"}


def test_a_store_behind_a_link_is_found(tmp_path):
    write_files(tmp_path, {"config/agents/own.md": "", ".agents": Path("config/agents")})
    before = shipped(tmp_path)
    write_files(tmp_path, INSTALLED)
    assert shipped(tmp_path) == before


def test_a_folder_below_the_project_is_built_without_them(tmp_path):
    write_files(tmp_path, INSTALLED | {".agents/own.md": "", ".claude/own.md": ""})
    assert shipped(tmp_path / ".agents") == shipped(tmp_path / ".claude") == {"own.md"}


def test_a_package_is_whole_when_it_is_the_project(tmp_path):
    write_files(tmp_path, INSTALLED | {".agents/packages/p/more": Path("skills")})
    assert "more" in shipped(tmp_path / ".agents/packages/p")


def test_a_receipt_hides_nothing_in_an_unpacked_release(tmp_path):
    assert shipped(write_files(tmp_path, INSTALLED), honour_ignores=False) == set(INSTALLED)


def test_no_package_becomes_a_member_of_a_workspace(tmp_path):
    write_files(tmp_path, INSTALLED | {"skills/own/SKILL.md": SKILL})
    workspace = find_workspace(tmp_path)
    assert ([member.subfolder for member in workspace.members], workspace.skipped) == (["skills/own"], ())
    entries = [{"name": "own", "source": "./skills/own"}, {"name": "p", "source": "./.agents/packages/p"}]
    write_files(tmp_path, {".claude-plugin/marketplace.json": {"name": "m", "plugins": entries}})
    assert find_workspace(tmp_path).skipped == (("p", "it is an installed package"),)


@pytest.mark.parametrize(
    "own",
    [{"AGENTS.md": "Help."}, {"CLAUDE.md": "Help."}, {"skills/a/SKILL.md": SKILL}, {"opencode.json": {"model": "m"}}],
)
def test_the_framework_stays_the_same(tmp_path, own):
    def derived():
        manifest = examine(tmp_path).sound_manifest()
        return manifest.application, examine(tmp_path).selection.tree.read(manifest.path)

    write_files(tmp_path, own)
    before = derived()
    write_files(tmp_path, INSTALLED | {"agentpack.lock": "version = 1\n"})
    assert derived() == before
    framework = json.loads(before[1])["project"]["framework"]
    server = {"s": {"command": "serve"}}
    settings = {
        ".mcp.json": {"mcpServers": server},
        ".cursor/mcp.json": {"mcpServers": server},
        ".gemini/settings.json": {"mcpServers": server},
        ".codex/config.toml": '[mcp_servers.s]\ncommand = "serve"\n',
        "opencode.json": {"mcp": {"s": {"type": "local", "command": ["serve"]}}},
    }
    write_files(tmp_path, settings | own)
    assert json.loads(derived()[1])["project"]["framework"] == framework
