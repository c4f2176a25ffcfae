"""The Agent Application Manifest 0.1."""

import json

import jsonschema
import pytest

from agentpack.core.documents import Document
from agentpack.core.schema import check_schema
from agentpack.manifests.agentapp_schema import SCHEMA
from tests.support.mutations import FULL_MANIFEST, REMOVE, changed, every_mutation
from tests.support.projects import SCHEMA as SCHEMA_URL
from tests.support.projects import write_files
from tests.support.tools import REPOSITORY


def test_a_manifest_with_every_member_is_valid(cli, publisher):
    assert cli.ok("validate", publisher.project({"agentapp.json": FULL_MANIFEST}), "--strict").json["findings"] == []


@pytest.mark.slow
def test_our_schema_agrees_with_the_published_one():
    published = REPOSITORY.parent / "shared/specs/agentapp.schema.json"
    if not published.exists():
        pytest.skip("the published schema is not beside this checkout")
    theirs = jsonschema.Draft202012Validator(json.loads(published.read_text()))
    for pointer, value in every_mutation(FULL_MANIFEST):
        data = changed(FULL_MANIFEST, pointer, value)
        # Only ours checks URIs.
        if pointer[-1] not in ("url", "homepage", "repository"):
            assert theirs.is_valid(data) == (not check_schema(Document("a", data), SCHEMA, "x")), (pointer, value)


@pytest.mark.parametrize(
    ("pointer", "value", "code"),
    [
        ("instances", REMOVE, "manifest-invalid"),
        ("application.id", "com.example.notes\n", "manifest-invalid"),
        ("application.homepage", "not a URI", "manifest-invalid"),
        ("application.repository", "https://ci:hunter2@example.com/a.git", "secret-value"),
        ("application.version", "../1", "version-unsafe"),
        ("application.license", "Apache 2", "license-invalid"),
        ("components.0.path", "..\\x", "manifest-invalid"),
        ("components.0.path", "missing.md", "path-missing"),
        ("components.0.path", "agents.md", "path-missing"),
        ("project.root", "missing", "path-missing"),
        ("project.entrypoints.0", "missing", "path-missing"),
        ("environment.setup", "missing", "path-missing"),
        ("triggers.1.prompt", "missing", "path-missing"),
        ("evaluations.0.path", "missing", "path-missing"),
        ("dependencies.packageManifests.0", "missing", "path-missing"),
        ("triggers.2.name", "daily", "duplicate-name"),
        ("authority.secrets", [{"name": "A"}, {"name": "A"}], "duplicate-name"),
        *(
            ("triggers.1.cron", cron, "cron-invalid")
            for cron in (
                "60 * * * *",
                "* 24 * * *",
                "* * 0 * *",
                "* * * 13 *",
                "* * * * 8",
                "*/0 * * * *",
                "9-5 * * * *",
            )
        ),
        ("triggers.1.timezone", "Europe/Atlantis", "timezone-unknown"),
        ("authority.secrets.0.name", "AKIA" + "Q7W3E5R2T6Y4U7I3", "secret-value"),
        ("authority.secrets.0.name", "hunter2", "manifest-invalid"),
        ("authority.network.egress.0", "example.com:70000", "manifest-invalid"),
        ("authority.spending.perMonth", 10**30, "manifest-invalid"),
    ],
)
def test_each_rule(cli, publisher, pointer, value, code):
    result = cli.refused("validate", publisher.project({"agentapp.json": changed(FULL_MANIFEST, pointer, value)}))
    assert result.errors[0] == code
    assert "hunter2" not in result.out
    assert "Q7W3E5" not in result.out


def test_every_finding_comes_in_one_run_with_its_line(cli, publisher):
    text = f"""{{
      "$schema": "{SCHEMA_URL}",
      "application": {{"id": "Notes", "name": "N", "version": "1"}},
      "project": {{"framework": {{"name": "goose"}}, "entrypoints": ["gone.md"]}},
      "triggers": [{{"type": "schedule", "cron": "99 * * * *"}}],
      "authorty": {{}},
      "project": {{"framework": {{"name": "goose"}}, "entrypoints": ["gone.md"]}}
    }}"""
    result = cli.refused("validate", publisher.project({"agentapp.json": text}))
    assert [(finding["line"], finding["code"]) for finding in result.json["findings"]] == [
        *((1, "manifest-invalid"), (3, "manifest-invalid"), (5, "cron-invalid")),
        *((6, "manifest-invalid"), (7, "duplicate-key"), (7, "path-missing")),
    ]
    assert "line 4 and line 7" in result.finding("duplicate-key")["message"]
    assert 'did you mean "authority"?' in [finding["hint"] for finding in result.json["findings"]]


@pytest.mark.parametrize("version", ["1.10", "1.0", "2"])
def test_a_yaml_manifest_keeps_its_text_and_its_numbers(cli, publisher, version):
    text = f"""$schema: {SCHEMA_URL}
application: {{id: com.example.notes, name: NO, version: {version}}}
project: {{framework: {{name: goose}}}}
instances: {{privacyDomain: person, key: {{name: user_id}}}}
authority: {{spending: {{currency: NOK, perAction: 12.50}}, secrets: [{{name: A, required: no}}]}}
"""
    bundle = publisher.sign(publisher.build({"agentapp.json": None, "agentapp.yml": text}))
    record = cli.ok("verify", bundle, "--key", publisher.pub).json["record"]
    assert record["application"] == {"id": "com.example.notes", "name": "NO", "version": version}
    assert record["authority"] == {
        "spending": {"currency": "NOK", "perAction": 12.5},
        "secrets": [{"name": "A", "required": False}],
    }


def test_a_document_can_be_validated_on_its_own(cli, publisher):
    project = publisher.project(
        {"saved.json": FULL_MANIFEST, "agentpack.toml": "", "a/SKILL.md": "---\nname: a\ndescription: b\n---\n"}
    )
    for name in ("agentapp.json", "saved.json", "agent-descriptor.json", "agentpack.toml", "a/SKILL.md"):
        cli("validate", project / name, "--strict")
        cli.refused("validate", write_files(project, {name: "[wrong]"}) / name, "--strict")
