"""The table of parts by tools."""

import shutil

import agentpack
from agentpack import Part, Placed
from agentpack.cli.parts_table import parts_lines
from agentpack.registry.cache import cache_folder
from tests.support.hub import Hub, plugin_files
from tests.support.projects import write_files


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


def test_list_shows_the_table_of_add_again_without_the_source(cli, tmp_path, own_settings):
    hub = Hub(tmp_path / "hub")
    hub.repository("acme/notes").commit(plugin_files("notes") | {"CLAUDE.md": "For contributors.\n"})
    project = write_files(tmp_path / "project", {})
    added = cli("add", "acme/notes", "--tool", "codex", "--tool", "goose", "--accept-authority", "-C", project).out
    table = added.partition("\n")[2]
    assert table.split()[:6] == ["PARTS", "codex", "goose", "skills", "1", "1"]
    assert "CLAUDE.md" in table
    hub.folder.rename(tmp_path / "gone")
    assert cli("list", "--verbose", "-C", project).out.endswith(f"\nnotes\n{table}")
    (package,) = cli("list", "--verbose", "--json", "-C", project).json["packages"]
    assert {"kind": "skill", "name": "notes-plan", "placed": True, "reason": ""} in package["placements"][0]["parts"]
    (listed,) = agentpack.list_packages(verbose=True, project=project)
    assert listed.placements == agentpack.install(project=project).packages[0].placements

    shutil.rmtree(cache_folder())
    assert cli("list", "--verbose", "-C", project).out.endswith(table)
    shutil.rmtree(project / ".agents/packages")
    assert cli("list", "--verbose", "--json", "-C", project).finding("not-cached")["path"] == "notes"


def test_what_a_placed_part_loses_is_said(cli, tmp_path):
    files = {".mcp.json": {"mcpServers": {"search": {"command": "search-server", "timeout": 5000}}}}
    source, project = write_files(tmp_path / "notes", plugin_files("notes") | files), write_files(tmp_path / "app", {})
    said = cli("add", source, "--tool", "codex", "--accept-authority", "-C", project).out
    assert 'left out of codex:\n    timeout of MCP server "search": not copied' in said
