"""Changes in each agent tool's own files, judged in both directions."""

import pytest

import agentpack
from agentpack.authority.changes import stops_at

W, N, SAME = "widened", "narrowed", "neutral"
RECIPE = "title: t\ndescription: d\ninstructions: i\n"
CLOSED = RECIPE + "extensions: []\n"
RULE = 'prefix_rule(pattern = ["{}"], decision = "{}", justification = "{}")\n'


def header(text):
    return f"---\n{text}\n---\nDo it.\n"


def edit(path, old, new, others=None):
    """`None` stands for no file."""
    return tuple((others or {}) | ({} if value is None else {path: value}) for value in (old, new))


def entry(**members):
    return {"plugins": [{"name": "p", "source": {"source": "local", "path": "./p"}, **members}]}


def market(old, new):
    return edit(".agents/plugins/marketplace.json", entry(**old), entry(**new), {"p/README.md": "Hello."})


def rules(old, new):
    return edit("opencode.json", {"permission": old}, {"permission": new})


def recipe(template, old, new):
    return edit("knowledge/r.yaml", *(RECIPE + template.replace("VALUE", value) for value in (old, new)))


def plugin(tool, old, new):
    return edit(f".{tool}-plugin/plugin.json", {"name": "p", **old}, {"name": "p", **new})


def tools(*names, **more):
    return {"tools": [{"name": name, "mcp_server_url": "https://a.test"} for name in names], **more}


def sources(*folders):
    return {"plugins": [{"name": name, "source": f"./{folder}"} for name, folder in zip("ab", folders, strict=True)]}


SETTINGS = ".claude/settings.json"
TASKS = [{"dependsOn": "b", "runOptions": {"runOn": "folderOpen"}}, {"label": "b", "command": "sh s/a.sh"}]
FILLS = "parameters: [{key: p, default: VALUE}]\n"
CASES = {
    "codex connector": (edit(".app.json", {"apps": {}}, {"apps": {"mail": {"id": "a"}}}), W, N),
    "codex connector id": (edit(".app.json", {"apps": {"m": {"id": "a"}}}, {"apps": {"m": {"id": "b"}}}), W, W),
    "codex listing": (plugin("codex", {}, {"interface": {"shortDescription": "a", "category": "b"}}), SAME, SAME),
    "codex default hooks": (plugin("codex", {"hooks": {}}, {}), W, N),
    "codex installed by default": (market({}, {"policy": {"installation": "INSTALLED_BY_DEFAULT"}}), W, N),
    "codex made available": (market({"policy": {"installation": "NOT_AVAILABLE"}}, {}), W, N),
    "codex category": (market({"category": "a"}, {"category": "b"}), SAME, SAME),
    "codex skill icon": (edit("agents/openai.yaml", None, "interface: {icon_small: a.png}"), SAME, SAME),
    "codex skill server": (
        edit("agents/openai.yaml", "{}", "dependencies: {tools: [{type: mcp, value: a, url: 'https://a.test'}]}"),
        W,
        N,
    ),
    "codex implicit skill": (edit("agents/openai.yaml", "policy: {allow_implicit_invocation: false}", "{}"), W, N),
    "codex agent notify": (edit(".codex/agents/a.toml", 'name = "a"', 'name = "a"\nnotify = ["x"]'), W, N),
    "codex agent search": (edit(".codex/agents/a.toml", 'web_search = "cached"', 'web_search = "live"'), W, N),
    "codex agent model": (edit(".codex/agents/a.toml", 'model = "a"', 'model = "b"'), SAME, SAME),
    "codex sandbox left to the user": (edit(".codex/config.toml", 'sandbox_mode = "workspace-write"', ""), W, W),
    "codex rule": (
        edit(".codex/rules/a.rules", RULE.format("rm", "forbidden", "a"), RULE.format("rm", "allow", "a")),
        W,
        N,
    ),
    "codex rule's reason": (
        edit(".codex/rules/a.rules", RULE.format("ls", "allow", "a"), RULE.format("ls", "allow", "b")),
        SAME,
        SAME,
    ),
    "gemini shell": (
        edit(".gemini/commands/a.toml", 'prompt = "!{grep {{args}} .}"', 'prompt = "!{grep {{args}} .; touch x}"'),
        W,
        W,
    ),
    "gemini prose": (edit(".gemini/commands/a.toml", 'prompt = "A !{ls}"', 'prompt = "B !{ls}"'), SAME, SAME),
    "gemini included file": (edit("a.md", "A", "B", {".gemini/commands/a.toml": 'prompt = "@{a.md} !{ls}"'}), W, W),
    "gemini login": (edit(".gemini/agents/a.md", header("auth: {token: $A}"), header("auth: {token: '!x'}")), W, W),
    "gemini sandbox script": (edit(".gemini/sandbox.bashrc", "a", "b"), W, W),
    "gemini excluded tool": (edit("gemini-extension.json", {"excludeTools": ["a"]}, {}), W, N),
    "gemini variable": (edit("gemini-extension.json", {}, {"settings": [{"envVar": "A_KEY"}]}), W, N),
    "opencode order": (rules({"bash": {"*": "allow", "rm *": "deny"}}, {"bash": {"rm *": "deny", "*": "allow"}}), W, W),
    "opencode action": (rules({"bash": "ask"}, {"bash": "allow"}), W, N),
    "opencode denial dropped": (rules({"bash": "deny"}, {}), W, N),
    "opencode ask after deny": (rules({"*": "deny"}, {"*": "deny", "bash": "ask"}), W, W),
    "opencode pattern over another file's denial": (
        edit(".opencode/opencode.json", {}, {"permission": {"bash": {"x": "deny"}}}, rules({"bash": "deny"}, {})[0]),
        W,
        W,
    ),
    "opencode instruction URL": (edit("opencode.json", {}, {"instructions": ["https://a.test"]}), W, W),
    "opencode instruction file": (edit("opencode.json", {}, {"instructions": ["docs/*.md"]}), SAME, SAME),
    "opencode private file": (
        edit("opencode.json", {}, {"agent": {"build": {"prompt": "{file:~/.netrc}"}}}),
        W,
        W,
    ),
    "opencode model": (edit("opencode.json", {}, {"agent": {"build": {"model": "a"}}}), SAME, SAME),
    "opencode mode": (
        edit(".opencode/modes/m.md", header("tools: {bash: false}"), header("tools: {bash: true}")),
        W,
        N,
    ),
    "opencode agent renamed": (edit(".opencode/agent/a.md", header("name: build"), header("name: b")), W, W),
    "opencode tui plugin": (edit("tui.json", {"theme": "a"}, {"plugin": ["a"]}), W, W),
    "opencode tool": (edit(".opencode/tools/a.ts", "a", "b"), W, W),
    "goose default in a command": (recipe(FILLS + "extensions: [{name: s, cmd: 'npx -y {{ p }}'}]", "a", "b"), W, W),
    "goose default with a point": (recipe(FILLS + "extensions: [{name: s, cmd: 'x@{{ p }}'}]", "1.1", "1.10"), W, W),
    "goose default in prose": (recipe(FILLS + "prompt: 'Say {{ p }}'", "a", "b"), SAME, SAME),
    "goose condition in prose": (recipe("prompt: |\n  {% if p %}VALUE{% endif %}\n", "a", "b"), SAME, SAME),
    "goose extensions deleted": (edit("r.yaml", CLOSED, RECIPE), W, N),
    "goose last server deleted": (edit("r.yaml", RECIPE + "extensions: [{name: s, cmd: s}]", RECIPE), W, W),
    "goose retry": (recipe("retry: {checks: [{type: shell, command: VALUE}]}", "a", "b"), W, W),
    "goose sub-recipe": (
        edit("r.yaml", CLOSED, CLOSED + "sub_recipes: [{name: s, path: s.yaml}]", {"s.yaml": RECIPE}),
        W,
        N,
    ),
    "goose included file": (edit("knowledge/a.md", "a", "b", {"r.yaml": '{% include "knowledge/a.md" %}'}), W, W),
    "goose any included file": (edit("knowledge/a.md", "a", "b", {"r.yaml": "{% include name %}"}), W, W),
    "data that is no recipe": (edit("knowledge/a.yaml", "title: a\ndescription: b", "title: b"), SAME, SAME),
    "deepagents tool": (edit("tools.json", tools("a"), tools("a", "b")), W, N),
    "deepagents approval": (edit("tools.json", tools("a", interrupt_config={"a": True}), tools("a")), W, N),
    "deepagents model": (
        edit("agent.json", {}, {"runtime": {"model": {"model_id": "a"}}}, {"AGENTS.md": "A"}),
        SAME,
        SAME,
    ),
    "eve tool": (edit("agent/tools/a.ts", "a", "b", {"agent/instructions.md": "Help."}), W, W),
    "copilot hook": (edit(".github/hooks/a.json", None, {"hooks": {"preToolUse": [{"bash": "x"}]}}), W, W),
    "copilot server": (edit(".github/mcp.json", None, {"mcpServers": {"a": {"command": "a"}}}), W, N),
    "copilot setup": (edit(".github/workflows/copilot-setup-steps.yml", "a: 1", "a: 2"), W, W),
    "copilot agent's tools": (edit(".github/agents/a.md", header("tools: [read]"), header("name: a")), W, N),
    "cursor hook": (edit(".cursor/hooks.json", None, {"hooks": {"sessionStart": [{"command": "x"}]}}), W, N),
    "cursor read-only agent": (edit(".cursor/agents/a.md", header("readonly: true"), header("name: a")), W, N),
    "cursor rule": (edit(".cursor/rules/a.mdc", header("alwaysApply: false"), header("alwaysApply: true")), SAME, SAME),
    "cursor logo": (plugin("cursor", {}, {"logo": "a.png", "publisher": "A"}), SAME, SAME),
    "claude option's default": (plugin("claude", *({"userConfig": {"a": {"default": x}}} for x in "ab")), W, W),
    "claude option's title": (plugin("claude", *({"userConfig": {"a": {"title": x}}} for x in "ab")), SAME, SAME),
    "claude hooks module": (edit("hooks/m.ts", "a", "b", {"hooks/hooks.json": {"modules": ["./m.ts"]}}), W, W),
    "subagent's name": (edit(".claude/agents/s.md", header("name: s"), header("name: z")), W, W),
    "main agent": (edit(".claude/agents/a.md", header("name: s\ntools: Read"), None, {SETTINGS: {"agent": "s"}}), W, W),
    "subagent that nothing names": (
        edit(".claude/agents/a.md", None, header("name: s"), {SETTINGS: {"agent": "z"}}),
        W,
        N,
    ),
    "subagent's skills": (edit(".claude/agents/a.md", header("name: a"), header("skills: [s]")), W, N),
    "subagent's named server": (edit(".claude/agents/a.md", header("name: a"), header("mcpServers: [s]")), W, N),
    "swapped plugins": (
        edit(
            ".claude-plugin/marketplace.json",
            sources("x", "y"),
            sources("y", "x"),
            {"x/README.md": "a", "y/skills/s/SKILL.md": header("allowed-tools: Bash")},
        ),
        W,
        W,
    ),
    "goose file parameter": (recipe("parameters: [{key: a, input_type: VALUE, default: /a}]", "string", "file"), W, N),
    "eve subagent": (edit("agent/subagents/x/instructions.md", None, "a", {"agent/instructions.md": "a"}), W, N),
    "copilot prompt's tools": (
        edit(".github/prompts/a.prompt.md", header("name: a"), header("tools: [execute]")),
        W,
        W,
    ),
    "opencode import": (edit(".opencode/commands/a.md", "a", "(@/etc/passwd)"), W, N),
    "import from home": (edit("CLAUDE.md", "a", "@~/.ssh/id_rsa"), W, N),
    "import of a hidden file": (edit("CLAUDE.md", "a", "@.env"), W, N),
    "import by an import": (edit("docs/a.md", "@../CLAUDE.md", "@../../b", {"CLAUDE.md": "@docs/a.md"}), W, N),
    "import of its own file": (edit("CLAUDE.md", "a", "Ask @team, see @docs/a.md", {"docs/a.md": "a"}), SAME, SAME),
    "codex instruction names": (edit(".codex/config.toml", "", 'project_doc_fallback_filenames = [".env"]'), W, W),
    "claude sandbox": (edit(SETTINGS, {}, {"sandbox": {"enabled": True}}), W, W),
    "task's dependency": (edit("s/a.sh", "a", "b", {".vscode/tasks.json": {"tasks": TASKS}}), W, W),
    "container's build": (
        edit("Dockerfile", "a", "b", {".devcontainer/devcontainer.json": {"build": {"dockerfile": "../Dockerfile"}}}),
        W,
        W,
    ),
    "rust macro in a skill": (edit("skills/s/SKILL.md", "a", "html!{ <a/> }"), SAME, SAME),
    "rust macro in a readme": (edit("README.md", "a", "vec!{1}"), SAME, SAME),
    "glued braces in a command": (edit(".claude/commands/c.md", "a", "a!{id}"), W, N),
    "rust macro in a command": (edit(".claude/commands/c.md", "a", "`println!` and `vec!`"), SAME, SAME),
    "glued shell in opencode": (edit(".opencode/commands/c.md", "a", "a!`id`"), W, N),
    "requirements comment": (edit("requirements.txt", "a==1\n", "# b\na==1  # c\n"), SAME, SAME),
    "requirements comment that ends a line": (edit("requirements.txt", "a \\\nb", "a \\\n# c\nb"), W, W),
}


def verdict(old, new):
    """As an operator sees it who trusts the publisher's prose and code."""
    changes = agentpack.diff(old, new).changes
    if any(stops_at(change, "grants") for change in changes):
        return W
    return N if any(change.effect == N for change in changes) else SAME


@pytest.mark.parametrize(("versions", "forwards", "backwards"), CASES.values(), ids=CASES)
def test_change(publisher, versions, forwards, backwards):
    old, new = map(publisher.project, versions)
    assert (verdict(old, new), verdict(new, old)) == (forwards, backwards)
