"""APP.md packs: their rules, their tool set, and their releases."""

import json
import shutil

import pytest
import yaml

import agentpack
from tests.support.projects import write_files
from tests.support.tools import REPOSITORY


@pytest.fixture
def pack(tmp_path):
    return shutil.copytree(REPOSITORY / "examples/release-desk", tmp_path / "release-desk")


def edit(pack, name, old, new):
    """Replaces text in a file; with no `old`, replaces or removes the file."""
    content = new if old is None else (pack / name).read_text().replace(old, new, 1)
    assert old is None or content != (pack / name).read_text()
    return write_files(pack, {name: content})


def without(member):
    return "APP.md", f"{member}:", f"x-{member}:"


ERRORS = [
    *(
        (*without(f"\n{member}")[:2], f"\nx-{member}:", "manifest-invalid")
        for member in ("name", "description", "version", "status", "appType")
    ),
    ("APP.md", "status: ready", "status: done", "manifest-invalid"),
    ("APP.md", "workflow-app", "game", "manifest-invalid"),
    ("APP.md", "kind: page", "kind: window", "app-entry-kind"),
    ("APP.md", "name: release-desk", "name: ../desk", "id-unsafe"),
    ("skills/empty/notes.md", None, "", "skill-missing"),
    ("app.entries.yaml", None, "entries: [", "syntax"),
    (".gitignore", None, "dist/", "path-ignored"),
]
WARNINGS = [
    ("APP.md", "name: release-desk", "name: desk", "app-name"),
    ("APP.md", "manifestVersion: 0.8.0", "manifestVersion: 0.2.0", "app-version"),
    ("APP.md", "kind: page", "kind: home", "app-entry-kind"),
    ("APP.md", "./dist/ui", "./dist/gone", "path-missing"),
    ("APP.md", "  name: Example Org", "", "app-incomplete"),
    ("APP.md", "- key: desk", "- id: desk", "app-incomplete"),
    *(
        (*without(member), "app-incomplete")
        for member in (
            *(
                "title",
                "kind",
                "route",
                "workflow",
                "runtimePackage",
                "entries",
                "permissions",
                "triggers",
                "quickstart",
                "publisherId",
            ),
            *(
                "displayName",
                "shortDescription",
                "license",
                "homepage",
                "support",
                "updatedAt",
                "privacyPolicyUrl",
                "capabilities",
            ),
        )
    ),
    *(
        (f"app.{name}.yaml", None, None, "app-incomplete")
        for name in ("runtime", "requirements", "boundary", "operations", "install")
    ),
    *(
        ("app.runtime.yaml", f"{policy}:", "other:", "app-incomplete")
        for policy in (
            "eventSchema",
            "resultSchema",
            "structuredOutput",
            "approval",
            "sessionPolicy",
            "toolDiscovery",
            "checkpointScope",
            "observability",
        )
    ),
    *(("app.integrations.yaml", member, "other", "app-incomplete") for member in ("provider", "hostCapability")),
    *(("app.operations.yaml", f"{flag}Required: true", "", "app-side-effect") for flag in ("approval", "evidence")),
    *(("app.install.yaml", "in_lime", mode, "app-incomplete") for mode in ("", "floppy")),
]


@pytest.mark.parametrize(("name", "old", "new", "code"), ERRORS)
def test_each_error(cli, pack, name, old, new, code):
    result = cli.refused("validate", edit(pack, name, old, new))
    assert (set(result.errors), result.json["status"]) == ({code}, "needs-review")


@pytest.mark.parametrize(("name", "old", "new", "code"), WARNINGS)
def test_each_warning(cli, pack, name, old, new, code):
    result = cli.ok("validate", edit(pack, name, old, new))
    assert (result.warnings, result.json["status"]) == ([code], "passed")


@pytest.mark.parametrize("member", [None, "runtime", "standalone", "branding", "runtimeBacked"])
def test_what_install_modes_need(cli, pack, member):
    install = {
        "modes": ["standalone", "runtime_backed"],
        "runtime": {"minVersion": "0.8.0"},
        "standalone": {"shell": "s"},
        "branding": {"icon": "./APP.md"},
        "runtimeBacked": {"requires": "r"},
    }
    install.pop(member, None)
    assert cli.ok("validate", edit(pack, "app.install.yaml", None, {"install": install})).warnings == [
        "app-incomplete"
    ] * bool(member)


def test_rules_follow_the_version(cli, pack):
    assert cli.ok("validate", pack, "--version", "0.8").json["findings"] == []
    edit(pack, "app.install.yaml", None, None)
    assert cli.ok("validate", pack, "--version", "0.7").warnings == ["app-version"]
    edit(pack, "APP.md", "manifestVersion: 0.8.0\n", "")
    assert cli.ok("validate", pack, "--version", "0.5").warnings == ["app-incomplete"]
    edit(edit(pack, "APP.md", "name:", "manifestVersion: 0.3.0\nname:"), "APP.md", "kind: page", "kind: scene")
    assert cli.refused("validate", pack).errors == ["app-entry-kind"]
    cli("validate", pack, "--version", "7", expect=2)
    assert cli.refused("app", "project", edit(pack, "APP.md", None, None)).errors == ["manifest-missing"]


def test_the_record_and_the_diff(pack, tmp_path):
    old = agentpack.build(pack, output_dir=tmp_path / "old")
    assert [entry["key"] for entry in old.record["interfaces"]] == ["desk", "draft"]
    assert (old.record["environment"]["installModes"], len(old.record["environment"]["capabilities"])) == (
        ["in_lime"],
        3,
    )
    assert {"permissions", "operations"} <= old.record["authority"].keys()
    edit(pack, "app.permissions.yaml", None, "permissions: [{key: run_shell, access: execute}]")
    edit(pack, "app.capabilities.yaml", None, "capabilities: {lime.terminal: {}}")
    edit(pack, "app.operations.yaml", "approvalRequired: true", "")
    edit(pack, "app.entries.yaml", None, "entries: [{key: desk, title: The desk}]")
    changes = agentpack.diff(old.bundle, pack).changes
    assert {change.subject for change in changes if change.kind == "grant" and change.effect != "neutral"} == {
        "run_shell",
        "lime.terminal",
        "publish_notes approvalRequired",
    }
    assert all(change.effect != "narrowed" for change in changes)
    assert agentpack.build(pack).record["interfaces"][0] == {
        "key": "desk",
        "kind": "page",
        "title": "The desk",
        "route": "/desk",
    }


def test_readiness_and_migration(cli, pack, tmp_path):
    assert cli.ok("app", "readiness", pack, "--workspace", tmp_path).json["status"] == "needs-setup"
    assert cli.refused("app", "readiness", pack, "--workspace", tmp_path / "gone").json["status"] == "failed"
    assert cli.ok("app", "migrate-check", pack, "--target", "0.4").json["gaps"] == []
    edit(edit(pack, "app.runtime.yaml", None, None), "app.install.yaml", None, None)
    suggestions = cli.ok("app", "migrate-generate", pack).json["suggestions"]
    assert "app.install.yaml" not in cli.ok("app", "migrate-generate", pack, "--target", "0.7").json["suggestions"]
    del suggestions["APP.md.frontmatter"]
    cli("validate", write_files(pack, suggestions), "--strict")


def without_our_wording(value):
    if isinstance(value, list):
        return [without_our_wording(item) for item in value]
    if not isinstance(value, dict):
        return value
    ours = {"code", "line", "hint"} if {"severity", "path"} <= value.keys() else set()
    return {
        key: type(item) if key in ("message", "suggestion") or key.endswith(".yaml") else without_our_wording(item)
        for key, item in value.items()
        if key not in ours
    }


@pytest.mark.parametrize(
    "verb", ["validate", "to-catalog", "project", "readiness", "migrate-check", "migrate-generate"]
)
@pytest.mark.parametrize("name", ["content-factory-app", "lightweight-content-ops-app"])
def test_the_same_json_as_the_reference_tool(cli, samples, name, verb):
    expected = json.loads((samples / f"expected/{name}.{verb}.json").read_text("utf-8"))
    arguments = (
        ("validate", samples / name / "APP.md", "--json") if verb == "validate" else ("app", verb, samples / name)
    )
    ours = cli(*arguments, expect=int(expected.get("ok") is False)).json
    if verb == "validate":
        del ours["application"], ours["evidence"]
    # The standard lets a layer file win over the frontmatter, which the reference tool does not do yet.
    for member in ("entries", "permissions"):
        layer = samples / name / f"app.{member}.yaml"
        if member in expected and layer.exists():
            traced = {"provenance": expected["provenance"]} if verb == "project" else {}
            expected[member] = [item | traced for item in yaml.safe_load(layer.read_text("utf-8"))[member]]
    assert without_our_wording(ours) == without_our_wording(expected)
