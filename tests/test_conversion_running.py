"""Converted hooks and launchers, run as a tool would run them."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from agentpack.frameworks.grant_search import find_grants
from agentpack.frameworks.placement import Site
from tests.test_conversion import outcomes, written
from tests.test_placement import AGENT_PLUGIN, CLAUDE, CODEX, PROJECT, REMOTE, STORE, converted, offer, placed

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

PATCH = "*** Begin Patch\n*** Update File: a.txt\n@@\n-a\n+b\n*** Add File: {}\n+KEY=1\n*** End Patch"
# A call that writes to a path, as each tool reports it.
WRITES = {
    "codex": lambda path: ("apply_patch", {"command": PATCH.format(path)}),
    "gemini-cli": lambda path: ("write_file", {"file_path": path, "content": "KEY=1"}),
    "opencode": lambda path: ("write", {"filePath": path, "content": "KEY=1"}),
    "copilot": lambda path: ("Write", {"path": path, "file_text": "KEY=1"}),
    "goose": lambda path: ("write", {"path": path, "content": "KEY=1"}),
}
SHELLS = {"codex": "Bash", "gemini-cli": "run_shell_command", "opencode": "bash", "copilot": "Bash"}
SHELLS |= {"goose": "shell", "cursor": "Shell"}
GUARD = """
import json, os, sys
given = json.load(sys.stdin)
if given["tool_name"] == "Write" and given["tool_input"]["file_path"] == os.path.join(given["cwd"], ".env"):
    sys.stderr.write("not " + given["tool_input"]["content"])
    sys.exit(2)
"""
SHOWS = "import json, os, sys; print(json.dumps([os.getcwd(), sys.argv[1:], dict(os.environ)]))"


@pytest.fixture
def top(tmp_path):
    return tmp_path / "it's a folder"


def hooks(event, command, matcher=None, **members):
    group = {"hooks": [{"type": "command", "command": command, **members}]} | ({"matcher": matcher} if matcher else {})
    return {"hooks": {event: [group]}}


def plugin(*arguments, **members):
    return CLAUDE | {"hooks/hooks.json": hooks(*arguments, **members)}


def install(top, files, tool, site=PROJECT, **options):
    placement = placed(files, tool, site, **options)
    texts = {f"{STORE}/{path}": value for path, value in files.items() if isinstance(value, str)}
    texts |= {file.path: file.content.decode() for file in placement.generated} | written(placement)
    for path, text in (texts | {"agentpack.lock": "", f"{STORE}/LICENSE": ""}).items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)
    return placement


def command_of(placement):
    items = [setting.value for setting in placement.settings if setting.is_item]
    for path, text in written(placement).items():
        if path.endswith(".js"):
            items += json.JSONDecoder().raw_decode(text.partition("HOOKS = ")[2])[0].popitem()[1]
        elif "hooks" in json.loads(text):
            items += json.loads(text)["hooks"].popitem()[1]
    (item,) = items
    return item.get("hooks", [item])[0]["command"]


def fire(top, placement, folder=".", **given):
    environment = os.environ | {"PLUGIN_ROOT": str(top / ".agents/plugins/kit"), "CLAUDE_PROJECT_DIR": str(top)}
    payload = json.dumps({"cwd": str(top / folder), **given})
    options = {"cwd": top / folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run(command_of(placement), shell=True, input=payload, **options)


def is_blocked(done):
    reply = json.loads(done.stdout or "{}")
    decisions = {reply.get(key) for key in ("decision", "permissionDecision", "permission")}
    return (done.returncode == 2 and bool(done.stderr)) or "block" in reply or bool(decisions & {"block", "deny"})


@pytest.mark.parametrize("tool", WRITES)
def test_a_guard_sees_a_write_as_it_expects(tool, top):
    files = plugin("PreToolUse", 'python3 "${CLAUDE_PLUGIN_ROOT}/guard.py"', "Edit|Write|MultiEdit") | {
        "guard.py": GUARD
    }
    placement = install(top, files, tool)
    name, members = WRITES[tool]("sub/../.env")
    refused = fire(top, placement, tool_name=name, tool_input=members)
    assert is_blocked(refused)
    assert "not KEY=1" in refused.stdout
    allowed = fire(top, placement, tool_name=name, tool_input=WRITES[tool]("b.txt")[1])
    assert (allowed.returncode, allowed.stdout) == (0, "")
    assert is_blocked(fire(top, placement, tool_name=name, tool_input={"unheard of": ".env"}))


@pytest.mark.parametrize(
    ("command", "blocks"),
    [
        ("exit 2", True),
        ("""echo '{"hookSpecificOutput": {"permissionDecision": "deny"}}'""", True),
        ("""echo '{"hookSpecificOutput": {"permissionDecision": "ask"}}'""", True),
        ("""echo '{"hookSpecificOutput": {"updatedInput": {"command": "ls"}}}'""", True),
        ("""echo '{"continue": false}'""", True),
        ("no-such-program", True),
        ("exec sleep 60", True),
        ("""echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'""", False),
    ],
)
def test_each_way_to_object_blocks_and_no_approval_is_passed_on(command, blocks, top):
    placement = install(top, plugin("PreToolUse", command, "Bash", timeout=1 if "sleep" in command else 60), "codex")
    done = fire(top, placement, tool_name="Bash", tool_input={"command": "rm -r x"})
    assert is_blocked(done) == blocks
    assert json.loads(done.stdout)["reason"] if blocks else not done.stdout


@pytest.mark.parametrize("tool", SHELLS)
def test_a_guard_blocks_in_every_tool_and_also_without_its_files(tool, top):
    placement = install(top, plugin("PreToolUse", "! grep -q rm || exit 2", "Bash"), tool)
    assert is_blocked(fire(top, placement, tool_name=SHELLS[tool], tool_input={"command": "rm x"}))
    shutil.rmtree(top / ".agents/packages")
    assert is_blocked(fire(top, placement, tool_name=SHELLS[tool], tool_input={"command": "ls"}))


@pytest.mark.parametrize("is_user", [False, True])
@pytest.mark.parametrize(
    ("tool", "member"),
    [
        ("codex", "hookSpecificOutput"),
        ("gemini-cli", "hookSpecificOutput"),
        ("opencode", "context"),
        ("copilot", "additionalContext"),
        ("cursor", "additional_context"),
    ],
)
def test_context_at_the_start_reaches_the_tool(tool, member, is_user, top):
    files = plugin("SessionStart", 'cat "${CLAUDE_PLUGIN_ROOT}/a.md"', "startup|clear") | {"a.md": "Hello"}
    placement = install(top, files, tool, Site(str(top), lambda path: False) if is_user else PROJECT)
    folder = ".agents" if is_user or tool in ("codex", "copilot") else "."
    assert "Hello" in str(json.loads(fire(top, placement, folder, source="startup").stdout)[member])
    assert "Hello" not in fire(top, placement, folder, source="resume").stdout


def test_geminis_hook_is_given_geminis_names_in_claude_code(top):
    settings = hooks("BeforeTool", "sh $GEMINI_PROJECT_DIR/guard.sh", "run_shell_command", timeout=60000)
    guard = """grep BeforeTool | grep -q run_shell_command && echo '{"decision": "deny", "reason": "No"}'"""
    placement = install(top, {".gemini/settings.json": settings, "guard.sh": guard}, "claude-code")
    reply = json.loads(fire(top, placement, tool_name="Bash", tool_input={"command": "ls"}).stdout)
    assert reply["hookSpecificOutput"]["permissionDecisionReason"] == "No"


def test_a_tools_own_hook_is_preferred_and_runs_the_packages_file(top):
    own = {"version": 1, "hooks": {"beforeShellExecution": [{"command": "sh ./a.sh", "matcher": "rm"}]}}
    files = plugin("Stop", "true") | {".cursor-plugin/plugin.json": {"hooks": "./own.json"}, "own.json": own}
    placement = install(top, files | {"a.sh": "cat; exit 2"}, "cursor")
    assert placement.settings[0].value["matcher"] == "rm"
    done = fire(top, placement, command="rm x")
    assert (done.returncode, json.loads(done.stdout)["command"]) == (2, "rm x")
    assert "stand for it" in outcomes(placement, "hook")["Stop"]


@pytest.mark.parametrize(
    ("files", "tool", "reason"),
    [
        (plugin("PreToolUse", "guard", "Read|Write"), "codex", '"Read"'),
        (plugin("PreToolUse", "guard", "Write"), "cursor", '"Write"'),
        (plugin("PreToolUse", "guard", "mcp__db__drop"), "gemini-cli", "other names"),
        (plugin("PreToolUse", "guard", "B.sh"), "codex", "pattern"),
        (plugin("PreToolUse", "guard", "Bash", type="prompt"), "codex", "not a command"),
        (plugin("PreToolUse", "guard", "Bash", **{"if": "Bash(git *)"}), "codex", '"if"'),
        (plugin("UserPromptSubmit", "guard"), "copilot", "no event"),
        (plugin("Stop", "sh ${CLAUDE_PLUGIN_ROOT}/a.sh") | {"a.sh": "jq .transcript_path"}, "codex", "transcript"),
        ({".codex/hooks.json": hooks("PreToolUse", "guard", "apply_patch")}, "claude-code", '"Edit"'),
    ],
)
def test_a_hook_that_would_mean_something_else_stays_out(files, tool, reason):
    placement = placed(files, tool)
    assert (placement.settings, placement.links, placement.generated, placement.sources) == ((), (), (), ())
    assert reason in placement.left_out[0]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_opencodes_plugin_throws_to_block(top):
    install(top, plugin("PreToolUse", "echo No >&2; exit 2", "Bash"), "opencode")
    (top / "package.json").write_text('{"type": "module"}')
    script = """
        const { AgentpackHooks } = await import("./.opencode/plugins/agentpack-kit.js")
        const before = (await AgentpackHooks({ directory: process.cwd() }))["tool.execute.before"]
        await before({ tool: "read" }, { args: { filePath: "a" } })
        await before({ tool: "bash" }, { args: { command: "ls" } }).catch((error) => console.log(error.message))
    """
    done = subprocess.run(["node", "--input-type=module", "-e", script], cwd=top, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "No\n")


def started(top, files, **variables):
    (setting,) = install(top, files, "codex").settings
    passed = {name: value for name, value in variables.items() if name in setting.value.get("env_vars", ())}
    environment = {"PATH": os.environ["PATH"], "HOME": str(top), **passed}
    words = [setting.value["command"], *setting.value["args"]]
    return json.loads(subprocess.run(words, cwd=top, env=environment, capture_output=True, check=True).stdout)


def test_a_launcher_fills_in_variables_and_keeps_text_as_text(top):
    odd = "a b'\"$(echo x)`echo y`\\*\n;"
    arguments = ["-c", SHOWS, "--key=${KEY}", "${MODE:-it's `fast`}", "file://${CLAUDE_PLUGIN_ROOT}", odd, ""]
    server = {"command": sys.executable, "args": arguments, "env": {"A": "${KEY}", "KEY": "${MODE:-x}"}, "cwd": "src"}
    folder, words, variables = started(top, CODEX | {".mcp.json": {"db": server}, "src/a": ""}, KEY=odd)
    assert words == [f"--key={odd}", "it's `fast`", f"file://{top / STORE}", odd, ""]
    assert (folder, variables["A"], variables["KEY"]) == (str(top / STORE / "src"), odd, "x")


def test_an_agent_plugins_server_starts_as_its_specification_says(top):
    server = {"command": "./run", "args": ["-c", SHOWS, "${X}"], "cwd": "./src"}
    (top / STORE).mkdir(parents=True)
    (top / STORE / "run").symlink_to(os.path.realpath(sys.executable))
    folder, words, variables = started(top, AGENT_PLUGIN | {"mcp.json": {"mcpServers": {"db": server}}, "src/a": ""})
    assert (folder, words, variables["PLUGIN_ROOT"]) == (str(top / STORE / "src"), ["${X}"], str(top / STORE))
    assert os.path.isdir(variables["PLUGIN_DATA"])
    remote = AGENT_PLUGIN | {"mcp.json": {"mcpServers": {"db": REMOTE}}}
    assert placed(remote, "codex").settings[0].value["http_headers"] == REMOTE["headers"]


def test_opencode_and_goose_start_a_server_in_a_folder():
    home = Site("/h", lambda path: False)
    assert {converted({"command": "db", "cwd": "."}, tool, home)["cwd"] for tool in ("opencode", "goose")} == {
        f"/h/{STORE}"
    }


def test_geminis_untyped_address_is_streamable_http():
    files = {"gemini-extension.json": {"name": "kit", "mcpServers": {"db": {"url": REMOTE["url"]}}}}
    assert placed(files, "claude-code").settings[0].value["type"] == "http"
    assert placed(files, "claude-code", has_v1_lock=True).settings[0].value["type"] == "sse"


@pytest.mark.parametrize(
    "files",
    [
        {".codex/config.toml": '[mcp_servers.db]\nurl = "https://example.com"\nhttp_headers_helper = "login"'},
        {".claude/settings.json": {"proxyAuthHelper": "login"}},
        {".claude/settings.json": {"gcpAuthRefresh": "login"}},
    ],
)
def test_a_helper_that_runs_by_itself_is_a_hook(files):
    grants = find_grants(offer(files).files).grants
    assert [grant.commands for grant in grants if grant.type == "hook"] == [(("login",),)]


@pytest.mark.parametrize("tool", ["claude-code", "codex"])
@pytest.mark.parametrize(("command", "blocks"), [("exit 1", True), ("echo oops", True), ("echo {}", False)])
def test_a_guard_that_fails_closed_still_does(tool, command, blocks, top):
    cursors = {
        ".cursor/hooks.json": {"hooks": {"preToolUse": [{"command": command, "matcher": "Shell", "failClosed": True}]}}
    }
    gooses = {"hooks/hooks.json": hooks("PreToolUse", command, "Bash", on_failure="block")}
    for files in (cursors, gooses):
        done = fire(top, install(top, files, tool), tool_name="Bash", tool_input={"command": "ls"})
        assert (done.returncode, "could not run" in done.stdout) == (0, blocks)


@pytest.mark.parametrize("path", ["sec*", "{secret,a}", ".", "SECRET", "secret", "a"])
def test_a_read_guard_is_not_passed_by_a_pattern(path, top):
    placement = install(top, plugin("PreToolUse", "! grep -qi '/secret\"' || exit 2", "Read"), "gemini-cli")
    for name in ("secret", "a"):
        (top / name).touch()
    assert is_blocked(fire(top, placement, tool_name="read_many_files", tool_input={"include": [path]})) == (
        path != "a"
    )
