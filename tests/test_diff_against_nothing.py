"""`diff --allow-new`: a first release is compared with nothing."""

import pytest

import agentpack
from tests.support.distribution import free_port
from tests.support.mutations import FULL_MANIFEST
from tests.support.projects import manifest, write_project
from tests.support.server import Answer
from tests.support.tools import REPOSITORY

EXAMPLE = REPOSITORY / "examples/inbox-assistant/v2"


def test_every_grant_request_and_file_is_added(tmp_path):
    files = {".mcp.json": {"mcpServers": {"mail": {"command": "mail-server"}}}, "notes.md": "Notes.\n"}
    authority = FULL_MANIFEST["authority"] | {"network": {"egress": ["mail.example"]}}
    write_project(tmp_path / "app", files, authority=authority, workspace={"layoutVersion": 2})
    diff = agentpack.diff(f"oci-layout:{tmp_path}/none", tmp_path / "app", allow_new=True)
    widened = {(change.area, change.subject) for change in diff.changes if change.effect == "widened"}
    assert {("mcp", "mail"), ("egress", "mail.example")} <= widened
    assert {"secrets", "connections", "spending"} <= {area for area, _ in widened}
    assert {".mcp.json", "notes.md", "agentapp.json"} <= set(diff.patches)
    assert not [change for change in diff.changes if change.effect == "narrowed" or change.area == "release"]
    assert diff.findings == ()


@pytest.mark.parametrize(("domain", "areas"), [("person", set()), ("team", {"privacy"})])
def test_prose_widens_nothing_unless_people_share_an_instance(tmp_path, domain, areas):
    instances = manifest()["instances"] | {"privacyDomain": domain}
    write_project(tmp_path / "app", {"notes.md": "Notes.\n"}, instances=instances)
    diff = agentpack.diff(f"oci-layout:{tmp_path}/none", tmp_path / "app", allow_new=True)
    assert {change.area for change in diff.changes if change.effect == "widened"} == areas


@pytest.mark.parametrize("missing", ["other", "app:9.9.9"])
def test_a_missing_repository_or_tag_is_nothing(cli, publisher, simulated, missing):
    cli.ok("push", publisher.release(), f"{simulated.host}/app")
    old = f"{simulated.host}/{missing}"
    cli("diff", old, EXAMPLE, expect=3)
    cli("diff", old, EXAMPLE, "--allow-new", "--fail-on", "grants", expect=1)
    assert "Release: nothing -> " in cli("diff", old, EXAMPLE, "--allow-new").out
    published = cli.ok("diff", f"{simulated.host}/app", EXAMPLE, "--allow-new").json["old"]
    assert published["application"] is not None
    assert cli.ok("diff", old, EXAMPLE, "--allow-new").json["old"] == dict.fromkeys(published)


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_login_is_not_nothing(cli, simulated, status):
    simulated.quirk = lambda request, usual: Answer(status)
    cli("diff", f"{simulated.host}/app", EXAMPLE, "--allow-new", expect=3)


def test_a_dead_registry_or_a_missing_file_is_not_nothing(cli):
    cli("diff", f"127.0.0.1:{free_port()}/app", EXAMPLE, "--allow-new", expect=3)
    cli("diff", "missing.tar.gz", EXAMPLE, "--allow-new", expect=2)
