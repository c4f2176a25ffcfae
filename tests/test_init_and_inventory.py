"""From a framework's own folder to a release, with no hand-written config."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.support.projects import snapshot, write_files

SKILL = "---\nname: a\ndescription: Does a thing.\n---\n"
RECIPE = "title: Notes\ndescription: Keeps notes.\ninstructions: Do it.\n"
AGENT_PLUGIN = {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "p"}
# Framework -> its files, and the components that they hold.
LAYOUTS = {
    "claude-code": (
        {
            "CLAUDE.md": "",
            ".claude/rules/r.md": "",
            ".claude/commands/git/test.md": "",
            ".claude/agents/x/b.md": "",
            ".claude/skills": Path("../shared"),
            "shared/a/SKILL.md": SKILL,
            "shared/a/agents/not-one.md": "",
            ".claude/hooks/h.sh": "",
            ".mcp.json": {"s": {"command": "s"}},
            "evals/case.json": {"title": "t", "description": "d", "prompt": "p"},
        },
        "instructions:CLAUDE.md instructions:r.md agent-skill:git:test agent-skill:a "
        "subagent:b tool:h mcp-config:.mcp.json",
    ),
    "agent-plugins": (
        {"plugin.json": AGENT_PLUGIN, "skills/a/SKILL.md": SKILL, "mcp.json": {}},
        "agent-skill:a mcp-config:mcp.json",
    ),
    "agent-skills": ({"SKILL.md": SKILL, "agents/helper.md": ""}, "agent-skill:a"),
    "goose": (
        {
            "any.yml": RECIPE
            + "{% if x %}\nprompt: {{ y }}: z\n{% endif %}\n"
            + "sub_recipes:\n- path: '{{ recipe_dir }}/sub/s.yaml'\n"
            + "extensions:\n- {type: builtin, name: developer}\n",
            "sub/s.yaml": RECIPE,
            "tools/t.ts": "",
            "tools/t.test.ts": "",
        },
        "instructions:any.yml mcp-config:any.yml subagent:s tool:t",
    ),
    "deepagents": (
        {
            "agent.json": {},
            "AGENTS.md": "",
            "subagents/r/AGENTS.md": "",
            "subagents/r/skills/a/SKILL.md": SKILL,
            "tools.json": {},
        },
        "instructions:AGENTS.md subagent:r agent-skill:a mcp-config:tools.json",
    ),
    "eve": (
        {
            "package.json": {"dependencies": {"eve": "1"}},
            "agent/instructions.ts": "",
            "agent/skills/s.md": "",
            "agent/connections/c.ts": "",
            "agent/subagents/a/subagents/b/instructions.md": "",
            "agent/subagents/a/tools/t.ts": "",
        },
        "instructions:instructions.ts agent-skill:s mcp-config:c.ts subagent:a subagent:b tool:t",
    ),
    "opencode": (
        {
            "opencode.jsonc": '// c\n{"instructions": ["docs/*.md"], '
            '"mcp": {"s": {"command": ["s"]}}, "agent": {"inline": {}}}',
            "docs/d.md": "",
            ".opencode/command/c.md": "",
            ".opencode/agents/a.md": "",
            ".opencode/plugin/p.js": "",
        },
        "instructions:d.md agent-skill:c subagent:a subagent:inline tool:p mcp-config:opencode.jsonc",
    ),
    "codex": (
        {
            ".codex/config.toml": '[mcp_servers.s]\ncommand = "s"',
            ".codex/agents/r.toml": "",
            ".codex/hooks.json": {},
            ".agents/skills/a/SKILL.md": SKILL,
        },
        "mcp-config:config.toml subagent:r tool:hooks agent-skill:a",
    ),
    "gemini-cli": (
        {
            "gemini-extension.json": {
                "name": "g",
                "contextFileName": "C.md",
                "mcpServers": {"s": {"httpUrl": "https://s.example.com"}},
            },
            "C.md": "",
            "commands/a/b.toml": "",
        },
        "instructions:C.md agent-skill:a:b mcp-config:gemini-extension.json",
    ),
    "generic": (
        {"AGENTS.md": "", "knowledge/a/b.md": "", "artifacts/report.html": "", "migrations/001.sql": ""},
        "instructions:AGENTS.md knowledge:knowledge artifact-definition:report migration:001",
    ),
}


def ship(cli, publisher, project):
    before = snapshot(project)
    framework = cli.ok("init", project).json["framework"]
    bundle = publisher.sign(cli.ok("build", project).json["bundle"])
    assert before.items() <= snapshot(project).items()
    return framework, cli.ok("verify", bundle, "--key", publisher.pub).json["record"]


@pytest.mark.parametrize("framework", LAYOUTS)
def test_each_framework(cli, publisher, tmp_path, framework):
    files, components = LAYOUTS[framework]
    detected, record = ship(cli, publisher, write_files(tmp_path / "Mein Agent (2) ü", files))
    assert detected == record["framework"]["name"] == framework
    assert {f"{item['type']}:{item['name']}" for item in record["components"]} == set(components.split())


@pytest.mark.parametrize(
    ("name", "framework"),
    [
        *((name, "claude-code") for name in ("hookify", "pr-review-toolkit", "example-plugin")),
        *(
            ("durable-notebook", "goose"),
            ("deploy-gtm-agent", "deepagents"),
            ("eve-content-agent", "eve"),
            ("context7", "agent-plugins"),
        ),
    ],
)
def test_real_projects(cli, publisher, samples, name, framework):
    project = samples / name
    detected, record = ship(cli, publisher, project)
    found = {(item["type"], project / item["path"]) for item in record["components"]}
    assert detected == framework
    assert {("agent-skill", path.parent) for path in project.rglob("SKILL.md")} <= found
    assert {("subagent", path) for path in (*project.glob("agents/*.md"), *project.glob("**/subagents/*"))} <= found
    assert {
        ("mcp-config", path) for path in (*project.glob("*mcp.json"), *project.glob("agent/connections/*"))
    } <= found


def test_what_init_proposes(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "must-not-be-expanded")
    servers = {
        "crm": {"url": "https://crm.example.com:8443/mcp", "headers": {"Authorization": "Bearer ${CRM_TOKEN}"}},
        "local": {"command": "s", "args": ["${CLAUDE_PLUGIN_ROOT}"], "env": {"H": "${JIRA_HOST}"}},
    }
    plugin = {
        "name": "CRM helper",
        "version": "2.1.0",
        "description": "Reads https://crm.example.com daily. More.",
        "license": "MIT",
    }
    files = {
        ".claude-plugin/plugin.json": plugin,
        ".mcp.json": servers,
        ".goosehints": "",
        ".env.example": "API_KEY=\nLOG_LEVEL=1\nDOCS=https://docs.example.com/v1\n",
    }
    project = write_files(tmp_path / "p", files)
    result = cli.ok("init", project).json
    assert result["detected"] == [
        {"name": "claude-code", "evidence": [".claude-plugin/plugin.json"]},
        {"name": "goose", "evidence": [".goosehints"]},
    ]
    manifest = json.loads((project / "agentapp.json").read_text())
    assert manifest["application"] == {"id": "local.crm-helper", **plugin}
    assert manifest["authority"] == {
        "secrets": [{"name": "API_KEY"}, {"name": "CRM_TOKEN"}],
        "network": {"egress": ["crm.example.com:8443", "docs.example.com"]},
    }
    sections = tomllib.loads((project / "agentpack.toml").read_text())["sections"]
    assert {section["status"] for section in sections.values()} == {"proposed"}
    assert {item.get("file") for item in sections["authority"]["provenance"]} == {None, ".mcp.json", ".env.example"}

    before = snapshot(project)
    assert cli.ok("init", project, "--id", "com.example.other").json["written"] == []
    assert snapshot(project) == before
    built = cli.ok("build", write_files(project, {"skills/a/SKILL.md": SKILL}), "--strict")
    assert "a" in [item["name"] for item in built.json["record"]["components"]]
    assert "must-not-be-expanded" not in built.out + cli("inspect", built.json["bundle"]).out


@pytest.mark.parametrize("folder", ["my agent", "123", "日本語"])
@pytest.mark.parametrize("template", ["claude-code", "goose", "deepagents", "agent-plugin"])
def test_each_template_builds_with_no_warning(cli, tmp_path, template, folder):
    assert cli.ok("init", tmp_path / folder, "--template", template).json["framework"].startswith(template)
    assert cli.ok("build", tmp_path / folder).json["findings"] == []
    assert cli.refused("init", tmp_path / folder, "--template", template).errors == ["file-exists"]


def test_models_packages_and_declared_components(cli, publisher):
    files = {
        "agents/a.md": "---\nmodel: inherit\n---\n",
        "agents/b.md": "---\nmodel: opus\n---\n",
        "r.yaml": RECIPE + "settings: {goose_model: gpt-5}",
        "server/package.json": {},
        "lib/x.py": "",
        "knowledge/a.md": "one",
    }
    project = publisher.project(files, components=[{"type": "tool", "path": "lib/"}])
    record = cli.ok("build", project).json["record"]
    assert record["models"] == ["gpt-5", "opus"]
    assert [item["path"] for item in record["dependencies"]["packageManifests"]] == ["server/package.json"]
    assert [item["path"] for item in record["components"] if item["origin"] == "declared"] == ["lib"]
    edited = cli.ok("build", write_files(project, {"knowledge/a.md": "two"})).json["record"]
    assert [item["name"] for item in edited["components"] if item not in record["components"]] == ["knowledge"]


def test_servers_that_need_more_than_the_manifest_requests(cli, publisher):
    files = {
        ".mcp.json": {
            "mcpServers": {"s": {"url": "https://a.example.com/x", "headers": {"Authorization": "${ACCESS}"}}}
        }
    }
    assert cli.ok("build", publisher.project(files)).warnings == ["secret-not-requested", "host-not-requested"]
    authority = {"secrets": [{"name": "ACCESS"}], "network": {"egress": ["*.example.com:443"]}}
    assert cli.ok("build", publisher.project(files, authority=authority)).warnings == []
    assert cli.ok(
        "build", publisher.project({".mcp.json": {"db": {"command": "s", "args": ["pg://a:postgres@db/x"]}}})
    ).warnings == ["password-in-config"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("\ufeff---\nname: a\ndescription: b\ndisable-model-invocation: true\nallowed-tools: [A, B]\n---\n", None),
        ("---\nname: a\ndescription: Use when: asked\n---\n", ("unquoted-text", 3)),
        ("---\nname: other\ndescription: b\n---\n", ("skill-invalid", 2)),
        ("---\nname: A--b\ndescription: b\n---\n", ("skill-invalid", 2)),
        (f"---\nname: a\ndescription: {'b' * 1025}\n---\n", ("skill-invalid", 3)),
        ("---\ndescription: b\n---\n", ("skill-invalid", 2)),
        ("No frontmatter.", ("skill-invalid", 1)),
    ],
)
def test_an_untidy_skill_is_inventoried_with_a_warning(cli, publisher, content, warning):
    project = publisher.project({"skills/a/SKILL.md": content})
    result = cli.ok("build", project).json
    assert [(finding["code"], finding["line"]) for finding in result["findings"]] == ([warning] if warning else [])
    assert "skills/a" in [item["path"] for item in result["record"]["components"]]
    cli("unpack", result["bundle"], project.with_name("out"), "--allow-unsigned")
    assert (project.with_name("out") / "skills/a/SKILL.md").read_bytes() == content.encode()
    for verb in ("validate", "build"):
        cli(verb, project, "--strict", expect=1 if warning else 0)
