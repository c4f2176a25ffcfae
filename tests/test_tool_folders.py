"""The user's own packages, where a variable has moved a tool's folder."""

import json
import tomllib

import pytest

from agentpack.frameworks.placing import relocating_variables
from tests.support.hub import skill
from tests.support.installs import texts
from tests.support.projects import write_files

YES = "--accept-authority"
SERVERS = {"mcpServers": {"search": {"command": "search-server"}}}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, own_settings):
    folder = write_files(tmp_path / "home", {})
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(folder))
    for variable in relocating_variables():
        monkeypatch.delenv(variable, raising=False)
    return folder


@pytest.fixture
def run(cli):
    return lambda *arguments, expect=0: cli(*arguments, "--global", "--json", expect=expect)


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "notes", {"skills/plan/SKILL.md": skill("plan"), ".mcp.json": json.dumps(SERVERS)})


def servers(folder):
    return tomllib.loads((folder / "config.toml").read_text()).get("mcp_servers", {}).keys()


@pytest.mark.parametrize(
    ("tool", "variable", "usual"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude*"),
        ("codex", "CODEX_HOME", ".codex"),
        ("copilot", "COPILOT_HOME", ".copilot"),
        ("gemini-cli", "GEMINI_CLI_HOME", ".gemini"),
        ("goose", "GOOSE_PATH_ROOT", ".config"),
        ("opencode", "XDG_CONFIG_HOME", ".config"),
    ],
)
@pytest.mark.parametrize("is_still_set", [True, False])
def test_it_writes_where_the_tool_looks_and_removes_that_again(
    run, source, home, tmp_path, monkeypatch, tool, variable, usual, is_still_set
):
    elsewhere = tmp_path / "not/yet/there"
    monkeypatch.setenv(variable, str(elsewhere))
    run("add", source, "--tool", tool, YES)
    assert texts(elsewhere)
    assert list(home.glob(usual)) == []
    run("install", "--check")
    if not is_still_set:
        monkeypatch.delenv(variable)
    run("remove", "notes")
    assert texts(elsewhere) == {}
    assert list(home.iterdir()) == []


def test_other_values_move_the_packages_and_keep_the_users_own(run, source, home, tmp_path, monkeypatch):
    own = '[mcp_servers.mine]\ncommand = "mine"\n'
    first, second = (write_files(tmp_path / name, {"config.toml": own}) for name in ("first", "second"))
    run("add", source, "--tool", "codex", YES)
    for folder in (first, second):
        monkeypatch.setenv("CODEX_HOME", str(folder))
        assert run("install", "--check", expect=1).finding("install-drift")["path"] == str(folder / "config.toml")
        assert str(folder) in run("install").finding("install-moved")["message"]
        assert servers(folder) == {"mine", "search"}
        run("install", "--check")
    assert not (home / ".codex").exists()
    assert (first / "config.toml").read_text() == own


def test_an_edit_in_the_former_folder_stops_the_move(run, source, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "first"))
    run("add", source, "--tool", "codex", YES)
    file = tmp_path / "first/config.toml"
    file.write_text(file.read_text().replace("search-server", "my-server"))
    monkeypatch.delenv("CODEX_HOME")
    assert run("install", expect=1).finding("install-edited")["path"] == str(file)
    assert "my-server" in file.read_text()
    assert not (home / ".codex").exists()
    run("install", "--backup-conflicts")
    assert servers(home / ".codex") == {"search"}


@pytest.mark.parametrize(("tool", "variable"), [("codex", "CODEX_HOME"), ("claude-code", "CLAUDE_CONFIG_DIR")])
def test_another_name_for_the_same_folder_moves_nothing(run, source, tmp_path, monkeypatch, tool, variable):
    write_files(tmp_path, {"real/own": "", "alias": tmp_path / "real"})
    monkeypatch.setenv(variable, str(tmp_path / "real"))
    run("add", source, "--tool", tool, YES)
    before = texts(tmp_path / "real")
    monkeypatch.setenv(variable, str(tmp_path / "alias"))
    assert run("install").json["findings"] == []
    assert texts(tmp_path / "real") == before


def test_a_damaged_record_is_refused(run, source, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "first"))
    run("add", source, "--tool", "codex", YES)
    (home / ".agents/packages/.folders.json").write_text("{")
    assert run("remove", "notes", expect=1).errors == ["receipt-invalid"]


def test_a_namesake_in_the_users_own_set_is_named(cli, run, source, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    run("add", source, "--tool", "codex", YES)
    project = write_files(tmp_path / "project", {})
    for command in (("add", source, "--tool", "codex", YES), ("list", "--verbose")):
        said = cli(*command, "-C", project).err
        assert "install-shadowed" in said
        assert "codex/config.toml" in said
