"""Warnings about releases that would verify and yet not work."""

import pytest

from agentpack.builder.project import examine
from agentpack.builder.selection import Selection
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.table import detect
from tests.support.projects import write_files, write_project

CODES = ("cannot-start", "version-differs", "release-empty")
ROOT = "${CLAUDE_PLUGIN_ROOT}"
SCRIPTS = {
    "bin/good.sh": "#!/bin/sh\ntrue\n",
    "bin/crlf.sh": "#!/bin/sh\r\ntrue\r\n",
    "bin/mixed.sh": "#!/bin/sh\ntrue\r\n",
    "bin/crlf.py": "#!/usr/bin/env python3\r\n",
    "bin/bare.py": "print()\n",
    "bin/both.cmd": ": <<X\n",
    "bin/native": b"\x7fELF\r\n",
}


def hooks(command):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}


def advice(folder):
    return [found for found in examine(folder).findings if found.code in CODES]


def with_scripts(folder, files):
    others = {"bin/plain.sh": "#!/bin/sh\n", "out/main.js": "", ".gitignore": "out/\n"}
    write_project(folder, SCRIPTS | others | files)
    for name in SCRIPTS:
        (folder / name).chmod(0o755)
    return folder


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{ROOT}/bin/crlf.sh", "CRLF"),
        (f"{ROOT}/bin/crlf.py", "CRLF"),
        (f"{ROOT}/bin/mixed.sh", "CRLF"),
        (f'bash -e "{ROOT}/bin/mixed.sh"', "CRLF"),
        (f"sh -c 'A=1 exec {ROOT}/bin/crlf.sh'", "CRLF"),
        ('cat | "$CLAUDE_PLUGIN_ROOT"/bin/plain.sh 2>&1', "not executable"),
        ("./bin/plain.sh", "not executable"),
        (f"{ROOT}/bin/bare.py", '"#!"'),
        (f"{ROOT}/bin", "a folder"),
        (f"node {ROOT}/out/main.js", ".gitignore:1"),
        ("node out/main.js", ".gitignore:1"),
        (f"uv run {ROOT}/gone.py", "does not exist"),
        (f"tool --config={ROOT}/gone.json", "does not exist"),
        (f"{ROOT}/../shared/run.sh", "outside the release"),
        (f"{ROOT}/Bin/Good.sh", 'ships as "bin/good.sh"'),
    ],
)
def test_a_hook_that_cannot_start(tmp_path, command, reason):
    [found] = advice(with_scripts(tmp_path, {"hooks/hooks.json": hooks(command)}))
    assert (found.severity, found.code, found.path) == ("warning", "cannot-start", "hooks/hooks.json")
    assert reason in found.message


@pytest.mark.parametrize(
    "command",
    [
        f"{ROOT}/bin/good.sh --log {ROOT}/run.log > {ROOT}/made.sh",
        f"sh {ROOT}/bin/plain.sh",
        f"python3 {ROOT}/bin/crlf.py",
        f"{ROOT}/bin/both.cmd",
        f"{ROOT}/bin/native",
        f"[ -f {ROOT}/gone.sh ] && {ROOT}/gone.sh",
        f"{ROOT}/gone.sh || true",
        f"chmod +x {ROOT}/bin/plain.sh; {ROOT}/bin/plain.sh",
        f"{ROOT}/bin/$(uname)/run",
        f"{ROOT}/bin/${{ARCH}}/run",
        f"bun run --cwd {ROOT} start",
        "$CLAUDE_PROJECT_DIR/the-users.sh",
        "./the-users.sh",
        "cd elsewhere && bin/plain.sh",
        "echo 'unclosed; true",
    ],
)
def test_a_hook_that_may_start(tmp_path, command):
    assert advice(with_scripts(tmp_path, {"hooks/hooks.json": hooks(command)})) == []


BROKEN = {"command": f"{ROOT}/bin/crlf.sh"}


@pytest.mark.parametrize(
    "files",
    [
        {".mcp.json": {"mcpServers": {"a": {"command": "sh", "args": [f"{ROOT}/bin/crlf.sh"]}}}},
        {".lsp.json": {"a": BROKEN}},
        {"monitors/monitors.json": {"a": BROKEN}},
        {".claude-plugin/plugin.json": {"lspServers": "./x.json"}, "x.json": {"a": BROKEN}},
        {".claude-plugin/marketplace.json": {"plugins": [{"name": "a", "source": "./", "lspServers": {"a": BROKEN}}]}},
        {".claude/settings.json": hooks('"$CLAUDE_PROJECT_DIR"/bin/crlf.sh')},
        {".claude/settings.json": {"statusLine": {"type": "command", "command": "bin/crlf.sh"}}},
        {"gemini-extension.json": {"mcpServers": {"a": {"command": "${extensionPath}${/}bin${/}crlf.sh"}}}},
        {"agents/a.md": "---\nname: a\nhooks:\n  Stop:\n    - command: ./bin/crlf.sh\n---\n"},
        {"plugins/a/hooks/hooks.json": hooks(f"sh {ROOT}/run.sh"), "plugins/a/run.sh": "true\r\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_wherever_a_program_is_started(tmp_path, files):
    [found] = advice(with_scripts(tmp_path, files))
    assert "CRLF" in found.message


@pytest.mark.parametrize(
    "path", ["plugin.json", ".claude-plugin/plugin.json", ".cursor-plugin/plugin.json", "gemini-extension.json"]
)
def test_a_native_manifest_with_another_version(tmp_path, path):
    write_project(tmp_path, {path: {"name": "a", "version": "6.2.0"}}, version="6.1.1")
    [found] = advice(tmp_path)
    assert found.message == f"{path} has version 6.2.0, but agentapp.json has 6.1.1"
    assert advice(write_project(tmp_path, version="6.2.0")) == []


@pytest.mark.parametrize(("framework", "codes"), [("eve", ["version-differs"]), ("claude-code", [])])
def test_package_json_counts_only_as_a_frameworks_manifest(tmp_path, framework, codes):
    files = {"package.json": {"version": "2.0.0"}, "plugins/a/plugin.json": {"version": "3.0.0"}}
    write_project(tmp_path, files, project={"framework": {"name": framework}})
    assert [found.code for found in advice(tmp_path)] == codes


def test_an_empty_release(tmp_path):
    write_project(tmp_path, {"AGENTS.md": None, "README.md": "Soon.\n"})
    assert [found.code for found in advice(tmp_path)] == ["release-empty"]
    assert advice(write_files(tmp_path, {".lsp.json": {"go": {"command": "gopls"}}})) == []


def test_no_search_for_grants_where_nothing_starts(tmp_path, monkeypatch):
    monkeypatch.delattr("agentpack.builder.advice.find_grants")
    skill = "---\nname: a\ndescription: Runs a command.\n---\n"
    files = {
        "skills/a/SKILL.md": skill,
        "data.json": {"command": "true"},
        ".codex-plugin/plugin.json": {"description": "Commands and hooks.", "mcpServers": "./.mcp.json"},
        ".mcp.json": {"mcpServers": {"a": {"url": "https://mcp.example.com"}}},
    }
    assert advice(write_project(tmp_path, files)) == []


def test_advice_ends_at_the_limit_without_failing(tmp_path, monkeypatch):
    write_project(tmp_path, {".cursor/hooks.json": {"hooks": {"stop": [{"command": "./AGENTS.md"}] * 200}}})
    assert {found.code for found in advice(tmp_path)} == {"cannot-start"}
    monkeypatch.setenv("AGENTPACK_MAX_SETTINGS_BYTES", "10000")
    assert advice(tmp_path) == []


@pytest.mark.parametrize(("codex_files", "expected"), [(1, "claude-code"), (2, "codex")])
def test_a_tie_goes_to_the_framework_with_more_files(tmp_path, codex_files, expected):
    files = {f".codex/agents/{number}.toml": "" for number in range(codex_files)}
    write_files(tmp_path, files | {".claude/settings.json": {}})
    assert detect(NativeFiles(Selection(tmp_path).tree))[0].name == expected


def test_a_derived_manifest_may_have_any_version(cli, tmp_path):
    write_files(tmp_path, {".claude-plugin/plugin.json": {"name": "a", "version": "1.0.0"}, "CLAUDE.md": "Be kind."})
    assert cli.ok("build", tmp_path, "--version", "2.0.0").warnings == []


@pytest.mark.parametrize("command", ["validate", "build"])
def test_strict_makes_advice_an_error(cli, tmp_path, command):
    with_scripts(tmp_path, {"hooks/hooks.json": hooks(f"{ROOT}/bin/crlf.sh")})
    assert cli.ok(command, tmp_path).warnings == ["cannot-start"]
    assert cli.refused(command, tmp_path, "--strict").errors == ["cannot-start"]
