"""The Agent Descriptor: its members, its binding, and the A2A card."""

import base64
import json

import pytest
import rfc8785

import agentpack
from agentpack.core.digests import digest_of
from agentpack.manifests.descriptor import validate_descriptor
from tests.support.forgery import Forgery
from tests.support.mutations import REMOVE, changed
from tests.support.projects import write_files

NAME = "agent-descriptor.json"
FULL = {
    "format": "agent-descriptor-v1",
    "agent_version": "1.0.0",
    "does": "Checks main.py:42 against WCAG 1.4.3.1.",
    "offerings": [
        {
            "id": "check",
            "name": "Check a page",
            "inputs": [
                {"name": "page", "kind": "url", "required": True, "external": True},
                {"name": "data", "kind": "text/csv"},
            ],
            "outputs": [{"name": "report", "kind": "document", "when": "per_task"}],
        }
    ],
    "interaction": "service",
    "refusals": "Edits nothing.",
    "role": "role-checker",
    "interfaces": ["interface-checker"],
    "shape": {
        "harness": "codex",
        "model": "llama3.1:70b",
        "steps": "chosen",
        "memory": "starts_clean",
        "tools_runtime": "fixed",
        "fleet": False,
    },
    "hosted_in": ["eu"],
    "systems": [{"role": "tracker", "access": "comment"}],
    "limits": {"requests_per_hour": 12},
    "price_ref": "https://example.com/price",
    "acts_for": "team@example.com",
    "records": {"kept": True},
}


def test_every_member_and_unknown_ones_pass(cli, publisher):
    assert cli.ok("validate", publisher.project({NAME: FULL})).json["findings"] == []


@pytest.mark.parametrize(
    ("pointer", "value", "code"),
    [
        *((member, REMOVE, "descriptor-invalid") for member in ("format", "agent_version", "does")),
        *(
            (pointer, "wrong", "descriptor-invalid")
            for pointer in (
                "format",
                "interaction",
                "hosted_in",
                "shape.steps",
                "shape.memory",
                "shape.tools_runtime",
                "shape.fleet",
            )
        ),
        *(
            (f"offerings.0.{pointer}", "pdf", "descriptor-invalid")
            for pointer in (
                "inputs.0.kind",
                "inputs.0.required",
                "inputs.0.external",
                "outputs.0.kind",
                "outputs.0.when",
            )
        ),
        *(
            (pointer, -1, "descriptor-invalid")
            for pointer in (
                "limits.requests_per_hour",
                "role",
                "refusals",
                "interfaces",
                "price_ref",
                "systems.0.access",
            )
        ),
        ("subject", {"id": "U" + "A" * 55}, "descriptor-invalid"),
        ("signatures", [{"tag": "descriptor-statement-v1"}], "descriptor-signature"),
        ("offerings", FULL["offerings"] * 2, "duplicate-name"),
        ("offerings.0.inputs.0.kind", REMOVE, "descriptor-incomplete"),
        ("agent_version", "0.9", "descriptor-version"),
        *(("hosted_in.0", place, "descriptor-not-shape") for place in ("10.0.0.7", "eu.example.com", "localhost:8080")),
        ("does", "Posts to https://api.example.com/v1.", "descriptor-not-shape"),
        ("refusals", "Write to ops@example.com.", "descriptor-not-shape"),
        ("systems.0.api_key", "abc", "descriptor-not-shape"),
    ],
)
def test_each_rule(cli, publisher, pointer, value, code):
    assert cli.refused("validate", publisher.project({NAME: changed(FULL, pointer, value)}), "--strict").errors == [
        code
    ]


def test_binding(cli, publisher, stranger, tmp_path):
    project = publisher.project({NAME: FULL})
    cli("descriptor", "bind", project, "--key", stranger.key, expect=2)
    cli("descriptor", "bind", project, "--key", publisher.key, "--handle", "checker@example.com")
    bound = json.loads((project / NAME).read_text())
    subject, (signature,) = bound["subject"]["id"], bound["signatures"]
    public = publisher.private.key.public_key()
    assert (subject[0], len(subject), base64.b32decode(subject)[1:-2]) == ("U", 56, public.public_bytes_raw())
    public.verify(
        base64.b64decode(signature["sig"]),
        b"descriptor-statement-v1\n" + rfc8785.dumps(changed(bound, "signatures", REMOVE)),
    )
    release = agentpack.build(project, strict=True)
    assert (release.record["descriptor"]["state"], signature["by"]) == ("bound", subject)

    edited = json.dumps(changed(bound, "does", "Anything.")).encode()
    assert cli.refused("build", write_files(project, {NAME: edited})).errors == ["descriptor-signature"]
    forgery = Forgery(release.bundle).file(NAME, edited)
    forgery.record["descriptor"]["digest"] = digest_of(edited)
    assert cli.refused("verify", forgery.write(publisher.private), "--key", publisher.pub).errors == [
        "descriptor-signature"
    ]

    cli("keygen", "-o", tmp_path / "other", "--no-password")
    assert cli.refused("descriptor", "bind", project, "--key", tmp_path / "other.key").errors == [
        "descriptor-subject-changed"
    ]
    cli("descriptor", "bind", project / NAME, "--key", publisher.key)
    cli("build", project)
    assert cli.ok("build", write_files(project, {NAME: changed(bound, "signatures", REMOVE)})).warnings == [
        "descriptor-unsigned"
    ]


def test_the_card(cli, publisher):
    card = json.loads(cli("descriptor", "card", publisher.project({NAME: FULL}), "--url", "https://a.example/a2a").out)
    modes = {"inputModes": ["text/plain", "text/csv"], "outputModes": ["application/octet-stream"]}
    assert card == {
        "name": "Notes",
        "description": FULL["does"],
        "version": "1.0.0",
        "capabilities": {},
        "supportedInterfaces": [
            {"url": "https://a.example/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        ],
        "defaultInputModes": modes["inputModes"],
        "defaultOutputModes": modes["outputModes"],
        "skills": [{"id": "check", "name": "Check a page", "description": FULL["does"], "tags": ["check"], **modes}],
    }
    bare = cli.ok("descriptor", "card", publisher.project(), "--url", "https://a.example")
    assert ([] not in bare.json["card"].values(), bare.warnings) == (True, ["card-not-stated"] * 3)
    cli("descriptor", "card", publisher.project(), "--url", "a.example", expect=2)


@pytest.mark.parametrize(
    ("pointer", "value", "severities"),
    [
        ("x_terms", {"schema": "https://schemas.example.com/terms/v1"}, []),
        ("offerings.0.inputs.0.input_schema", "https://schemas.example.com/in/v1", []),
        ("offerings.0.inputs.0.kind", 'application/ld+json; profile="https://schemas.example.com/v1"', []),
        ("x_terms", [{"docs": "https://example.com/terms"}], ["info"]),
        ("offerings.0.contact", "ops@example.com", ["info"]),
        ("subject.homepage", "https://example.com", ["info"]),
        ("x_terms", {"api_key": "abc"}, ["warning"]),
        ("x_terms", {"schema": "https://me:hunter2@example.com/v1"}, ["error"]),
        ("offerings.0.inputs.0.kind", "text/csv; from=https://example.com/a", ["error"]),
    ],
)
def test_only_a_secret_is_an_error_in_an_unknown_member(pointer, value, severities):
    data = changed(FULL | {"subject": {"id": "U"}}, pointer, value)
    _, findings = validate_descriptor(NAME, json.dumps(data).encode(), check_signature=False)
    assert [finding.severity for finding in findings] == severities
