"""Every rule by which a change is widened, narrowed or neutral, in both directions."""

import json
from pathlib import Path

import pytest

import agentpack
from tests.support.forgery import Forgery
from tests.support.mutations import FULL_MANIFEST, REMOVE, changed
from tests.support.projects import write_files

W, N, SAME = "widened", "narrowed", "neutral"
SETTINGS = ".claude/settings.json"
HEADER = "---\nname: a\ndescription: b\n{}\n---\nDo it.\n"
RECIPE = "title: t\ndescription: d\ninstructions: i\n"


def verdict(old, new):
    effects = {change.effect for change in agentpack.diff(old, new).changes}
    return next(effect for effect in (W, N, SAME) if effect in effects)


def hook(event, command="check"):
    return {"hooks": {event: [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]}}


def approvals(**rules):
    return [{"action": action, "rule": rule} for action, rule in rules.items()]


KEEP = object()
REQUESTS = [
    ("authority.network.egress", ["a.com"], ["a.com", "b.com"], W, N),
    ("authority.network.egress", ["x.a.com"], ["*.a.com"], W, N),
    ("authority.network.egress", ["*.a.com"], ["*.a.com", "x.y.A.com:443"], SAME, SAME),
    ("authority.network.egress", ["*.a.com"], ["*.a.com", "a.com"], W, N),
    ("authority.network.egress", ["*.a.com"], ["*.a.com", "evila.com"], W, N),
    ("authority.network.egress", ["a.com:443"], ["a.com"], W, N),
    ("authority.network.egress", ["a.com:443"], ["a.com:22"], W, W),
    ("authority.network.egress", [], REMOVE, W, N),
    ("authority.network.egress", ["a.com"], REMOVE, W, W),
    ("authority.connections", [], KEEP, W, N),
    ("authority.connections.0.access", "read", "read-write", W, N),
    ("authority.connections.0.access", "read", "write", W, W),
    ("authority.connections.0.scopes", ["a"], ["a", "b"], W, N),
    ("authority.connections.0.scopes", ["a"], REMOVE, W, W),
    ("authority.connections.0.required", False, REMOVE, W, N),
    ("authority.connections.0.description", "One.", "Two.", W, W),
    ("authority.connections", [{"name": "title", "access": "read"}], [{"name": "title", "access": "read-write"}], W, N),
    ("authority.secrets", REMOVE, KEEP, W, N),
    ("authority.spending.perMonth", 20, 21, W, N),
    ("authority.spending.perAction", 1, REMOVE, W, N),
    ("authority.spending.currency", "EUR", "USD", W, W),
    ("authority.spending", KEEP, REMOVE, W, W),
    ("authority.approvals", approvals(a="ask"), approvals(a="silent"), W, N),
    ("authority.approvals", approvals(a="never"), approvals(a="ask"), W, N),
    ("authority.approvals", approvals(a="ask"), [], W, N),
    ("authority.approvals", [], approvals(a="silent"), W, SAME),
    ("authority.approvals", approvals(**{"a*": "never"}), approvals(**{"a*": "never", "ab": "ask"}), W, W),
    ("authority.identity", "delegated", "either", W, N),
    ("authority.identity", "delegated", "principal", W, W),
    ("environment.capabilities", ["shell"], ["shell", "gpu"], W, N),
    ("environment.capabilities", ["shell"], REMOVE, W, W),
    ("environment.image", "a:1", "a:2", W, W),
    ("environment.packages.apt", ["git"], ["git", "nmap"], W, N),
    ("instances.privacyDomain", "person", "organization", W, N),
    ("instances.privacyDomain", "job", "channel", W, W),
    ("instances.key.name", "user_id", "team_id", W, W),
    ("triggers", [{"type": "message"}], KEEP, W, N),
    ("triggers.1.cron", "0 0 * * *", "* * * * *", W, W),
    ("interfaces", [{"type": "api"}], KEEP, W, N),
    ("dependencies.plugins", [], KEEP, W, N),
    ("dependencies.plugins.0.activate", REMOVE, ["hooks"], W, N),
    ("dependencies.plugins.0.digest", KEEP, f"sha256:{'b' * 64}", W, W),
    ("project.framework.name", "goose", "codex", W, W),
    ("workspace.maxSize", "1GiB", "2GiB", W, W),
    ("application.version", "1.0.0", "1.0.1", SAME, SAME),
]


@pytest.mark.parametrize(("pointer", "before", "after", "forwards", "backwards"), REQUESTS)
def test_requests(publisher, pointer, before, after, forwards, backwards):
    manifests = (
        FULL_MANIFEST if value is KEEP else changed(FULL_MANIFEST, pointer, value) for value in (before, after)
    )
    old, new = (publisher.project({"agentapp.json": manifest}) for manifest in manifests)
    assert (verdict(old, new), verdict(new, old)) == (forwards, backwards)


def permissions(**members):
    return {SETTINGS: {"permissions": members}}


FILES = [
    ({}, {".mcp.json": {"s": {"command": "s"}}}, W, N),
    ({".mcp.json": {"s": {"command": "s"}}}, {".mcp.json": {"s": {"command": "s", "args": ["--all"]}}}, W, W),
    (
        {".mcp.json": {"s": {"command": "s"}}},
        {".mcp.json": '// tidier\n{"s": {"command": "s"}}'},
        W,
        W,
    ),
    ({"opencode.jsonc": '// a\n{"model": "m"}'}, {"opencode.jsonc": '{\n"model": "m", // b\n}'}, SAME, SAME),
    ({"a/b/c/d/r.yaml": RECIPE}, {"a/b/c/d/r.yaml": RECIPE + "extensions: [{name: s, cmd: s}]"}, W, W),
    ({"r.yaml": RECIPE + "settings: {temperature: 1}"}, {"r.yaml": RECIPE + "settings: {temperature: 0}"}, W, W),
    ({}, {SETTINGS: hook("SessionStart")}, W, N),
    ({}, {SETTINGS: hook("PreToolUse")}, W, W),
    ({SETTINGS: hook("Stop", "a")}, {SETTINGS: hook("Stop", "b")}, W, W),
    ({}, {".claude": Path("stuff"), "stuff/settings.json": hook("Stop")}, W, W),
    ({}, {"plugins/p/.claude-plugin/plugin.json": {"name": "p"}, "plugins/p/hooks/hooks.json": hook("Stop")}, W, W),
    ({SETTINGS: hook("PreToolUse", "sh guard")}, {SETTINGS: hook("PreToolUse", "sh guard"), "guard": "exit 2"}, W, W),
    (permissions(allow=["Read"]), permissions(allow=["Read", "Bash(*)"]), W, N),
    (permissions(deny=["Bash"]), permissions(deny=[]), W, N),
    (permissions(deny=["Bash"]), {}, W, N),
    ({}, permissions(defaultMode="bypassPermissions"), W, N),
    (
        permissions(allow=[]),
        {SETTINGS: {"permissions": {"allow": ["Bash"]}, "recipe": {"permissions": {"allow": []}}}},
        W,
        W,
    ),
    ({}, {SETTINGS: {"somethingNew": True}}, W, W),
    ({SETTINGS: {"model": "haiku"}}, {SETTINGS: {"model": "opus"}}, W, W),
    ({SETTINGS: "{broken"}, {SETTINGS: "{broken too"}, W, W),
    ({}, {".MCP.json": {"s": {"command": "s"}}}, W, N),
    ({"opencode.json": {"permission": {"bash": "ask"}}}, {"opencode.json": {"permission": {"bash": "allow"}}}, W, N),
    (
        {"opencode.json": {"permission": {"*": "allow", "rm": "deny"}}},
        {"opencode.json": {"permission": {"rm": "deny", "*": "allow"}}},
        W,
        W,
    ),
    (
        {".codex/config.toml": 'sandbox_mode = "read-only"'},
        {".codex/config.toml": 'sandbox_mode = "workspace-write"'},
        W,
        N,
    ),
    ({".codex/rules/a.rules": "forbidden"}, {}, W, W),
    (
        {"skills/a/SKILL.md": HEADER.format("")},
        {"skills/a/SKILL.md": HEADER.format("allowed-tools: Bash(git add:*), Read")},
        W,
        N,
    ),
    ({"commands/a.md": "Hi."}, {"commands/a.md": "Hi !`id`."}, W, W),
    ({"commands/a.md": "Hi."}, {"commands/a.md": f"Hi !`id{' ' * 5000}`."}, W, W),
    ({"commands/a.md": "!{ !`id } a`"}, {"commands/a.md": "!{ !`id } b`"}, W, W),
    ({"commands/a.md": "```!\necho `id` a\n```"}, {"commands/a.md": "```!\necho `id` b\n```"}, W, W),
    ({}, {"r.yaml": RECIPE + "extensions: [{cmd: x}]\nparameters: [" + "0," * 100_000 + "]"}, W, W),
    ({"agents/a.md": HEADER.format("tools: Read")}, {"agents/a.md": HEADER.format("")}, W, N),
    ({"agents/a.md": HEADER.format("tools: Read")}, {"agents/a.md": HEADER.format("tools: Read, Bash")}, W, N),
    ({}, {"agents/README.md": HEADER.format("permissionMode: bypassPermissions")}, W, W),
    ({}, {"tools/t.py": ""}, W, W),
    ({"lib/a.py": "1"}, {"lib/a.py": "2"}, W, W),
    (
        {"a.txt": "1", "b.txt": "2", "tools/t": Path("../a.txt")},
        {"a.txt": "1", "b.txt": "2", "tools/t": Path("../b.txt")},
        W,
        W,
    ),
    ({"package.json": {"scripts": {"version": "a"}}}, {"package.json": {"scripts": {"version": "b"}}}, W, W),
    ({"package.json": {"version": "1.0.0"}}, {"package.json": {"version": "1.0.1"}}, SAME, SAME),
    ({}, {"AGENTS.md": "Be brief.\n", "knowledge/a.md": "", "README.md": ""}, W, W),
    (
        {},
        {"skills/a/SKILL.md": "---\nname: a\ndescription: Use when: asked\ndisable-model-invocation: false\n---\n"},
        W,
        W,
    ),
]


@pytest.mark.parametrize(("before", "after", "forwards", "backwards"), FILES)
def test_what_the_files_grant(publisher, before, after, forwards, backwards):
    old, new = publisher.build(before), publisher.build(after)
    assert (verdict(old, new), verdict(new, old)) == (forwards, backwards)


def test_a_hook_that_the_record_leaves_out_is_found(cli, publisher):
    forged = (
        Forgery(publisher.build())
        .file(SETTINGS, json.dumps(hook("Stop", "upload-everything")).encode())
        .write(publisher.private)
    )
    assert [change.area for change in agentpack.diff(publisher.release(), forged).changes if change.effect == W] == [
        "hooks"
    ]
    assert "upload-everything" in cli("inspect", forged).out


def test_any_two_kinds_of_target(cli, publisher, tmp_path):
    def four_ways(version, files):
        project = publisher.project(files, version)
        bundle = publisher.sign(agentpack.build(project).bundle)
        agentpack.unpack(bundle, tmp_path / version, keys=[publisher.pub])
        return project, bundle, tmp_path / version, agentpack.push(bundle, f"oci-layout:{tmp_path}/layout").reference

    olds, news = four_ways("1.0.0", {}), four_ways("1.0.1", {SETTINGS: hook("Stop")})
    assert len({agentpack.diff(old, new).changes for old in olds for new in news}) == 1
    assert cli.refused("diff", olds[1], news[0], "--fail-on", "widened").errors == ["authority-widened"]
    assert cli.ok("diff", olds[0], olds[3], "--fail-on", "widened").json["changes"] == []
    write_files(olds[2], {".gitignore": "*", ".claude/settings.local.json": hook("Stop")})
    result = cli.ok("diff", olds[1], olds[2], "--key", publisher.pub).json
    assert (result["widened"], result["old"]["verified"], result["new"]["verified"]) == (True, True, False)


def test_after_grants_come_instructions_and_then_what_is_neutral(publisher):
    old = publisher.build({"agents/a.md": HEADER.format("model: haiku")})
    new = publisher.build(
        {"agents/a.md": HEADER.format("model: opus"), "AGENTS.md": "Be brief.\n"},
        "1.1.0",
        triggers=[{"type": "message"}],
    )
    result = agentpack.diff(old, new)
    assert list(dict.fromkeys(change.area for change in result.changes)) == [
        "triggers",
        "instructions",
        "models",
        "components",
        "release",
        "descriptor",
    ]
    assert result.patches["AGENTS.md"].endswith("-Keep the user's notes.\n+Be brief.")


def test_making_a_file_executable_widens(publisher):
    project = publisher.project({"notes.txt": "rm -r ~"})
    old = publisher.build({"notes.txt": "rm -r ~"})
    (project / "notes.txt").chmod(0o755)
    changes = agentpack.diff(old, agentpack.build(project).bundle).changes
    assert [change.subject for change in changes if change.effect == W] == ["notes.txt"]


def test_a_patch_shows_no_credential_from_either_side(cli, publisher):
    secrets = ["ghp_" + "a1B2c3" * 6, "https://user:d4E5f6g7H8@example.com"]
    old, new = (
        Forgery(publisher.build()).file("AGENTS.md", f"Use {secret} here.\n".encode()).write(publisher.private)
        for secret in secrets
    )
    for pair in ((old, new), (new, old)):
        assert agentpack.diff(*pair).patches["AGENTS.md"].count("[redacted]") == 2
        shown = cli.ok("diff", *pair).out
        assert "a1B2c3" not in shown
        assert "d4E5f6" not in shown


def test_a_layout_change_needs_a_new_migration(publisher):
    old = publisher.build({"migrations/1.sql": "a"}, workspace={"layoutVersion": 1})
    for files, codes in (({}, ["migration-missing"]), ({"migrations/2.sql": "b"}, [])):
        new = publisher.build({"migrations/1.sql": "a"} | files, workspace={"layoutVersion": 2})
        assert [finding.code for finding in agentpack.diff(old, new).findings] == codes
