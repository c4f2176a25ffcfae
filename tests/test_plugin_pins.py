"""Plugins resolve to exact content once, and stay pinned until --update."""

import json
import shutil

import pytest

import agentpack
from tests.support.projects import write_files, write_project
from tests.support.tools import commit_all, git


def wanting(publisher, **plugin):
    return publisher.project(dependencies={"plugins": [{"name": "crm", **plugin}]})


def pin(project, **options):
    (plugin,) = agentpack.build(project, **options).record["dependencies"]["plugins"]
    locked = json.loads((project / "app.lock.json").read_text())["plugins"]["crm"]
    assert locked.items() <= plugin.items()
    return plugin


@pytest.fixture
def upstream(tmp_path):
    git(tmp_path, "config", "--global", "protocol.file.allow", "always")
    folder = tmp_path / "upstream"
    for version in ("1.2.0", "1.10.0", "2.0.0"):
        commit_all(write_files(folder, {"plugin.json": {"version": version}}))
        git(folder, "tag", f"v{version}")
    return folder


def test_git_uses_only_https_and_ssh_unless_the_user_allows_more(publisher, upstream):
    project = wanting(publisher, source=f"file://{upstream}")
    assert pin(project)["revision"] == git(upstream, "rev-parse", "HEAD").strip()
    git(upstream, "config", "--global", "--unset", "protocol.file.allow")
    with pytest.raises(agentpack.AgentpackError, match="transport 'file' not allowed"):
        pin(project, update=True)


def test_an_oci_plugin_takes_the_newest_tag_in_range_then_stays(publisher, simulated):
    source = f"{simulated.host}/plugins/crm"
    pushed = {
        version: agentpack.push(publisher.release(version=version), source)
        for version in ("1.2.0", "1.10.0", "1.11.0-rc.1", "2.0.0")
    }
    project = wanting(publisher, source=f"oci://{source}", version="^1.2", activate=["skills"])
    first = pin(project)
    assert (first["version"], first["digest"], first["activate"]) == (
        "1.10.0",
        pushed["1.10.0"].reference.partition("@")[2],
        ["skills"],
    )
    agentpack.push(publisher.release(version="1.12.0"), source)
    simulated.requests.clear()
    assert pin(project) == pin(project, locked=True) == first
    assert simulated.requests == []
    assert pin(project, update=True)["version"] == "1.12.0"


def test_a_git_plugin_is_pinned_by_revision_and_content(publisher, upstream):
    project = wanting(publisher, source=f"git+file://{upstream}", version="^1")
    first = pin(project)
    assert (first["version"], first["revision"]) == ("1.10.0", git(upstream, "rev-parse", "v1.10.0").strip())
    by_ref = pin(wanting(publisher, source=f"file://{upstream}#v2.0.0"))
    assert by_ref["digest"] == pin(wanting(publisher, source=str(upstream)))["digest"] != first["digest"]
    shutil.rmtree(upstream)
    assert pin(project) == first
    with pytest.raises(agentpack.CheckFailed, match="plugin-unresolved"):
        pin(project, update=True)


@pytest.mark.parametrize("prefix", ["crm--v", "crm-v", "crm@", "@acme/crm@", "plugins/crm/v"])
def test_a_tag_may_start_with_the_plugins_name(publisher, upstream, prefix):
    own, source = f"{prefix}1.2.0", f"file://{upstream}"
    git(upstream, "tag", own, "v1.2.0")
    for other in ("billing--v1.9.0", "crm-extra--v1.9.0", "my-crm--v1.9.0", "crm-1"):
        git(upstream, "tag", other)
    for wanted in ({"source": source, "version": "^1"}, {"source": f"{source}#{own}", "version": "~1.2"}):
        found = pin(wanting(publisher, **wanted))
        assert (found["version"], found["revision"]) == ("1.2.0", git(upstream, "rev-parse", own).strip())
    assert pin(wanting(publisher, source=source, version="^2"))["version"] == "2.0.0"
    with pytest.raises(agentpack.CheckFailed, match="not a version in the range"):
        pin(wanting(publisher, source=f"{source}#billing--v1.9.0", version="^1"))


def test_a_changed_range_is_resolved_again_unless_locked(cli, publisher, upstream):
    pin(project := wanting(publisher, source=f"file://{upstream}", version="^1"))
    write_project(project, dependencies={"plugins": [{"name": "crm", "source": f"file://{upstream}", "version": "^2"}]})
    assert 'plugin \\"crm\\"' in cli.refused("build", project, "--locked").out
    assert pin(project)["version"] == "2.0.0"


def test_a_local_plugin_follows_its_folder(cli, publisher):
    project = write_files(wanting(publisher, source="./plugins/crm"), {"plugins/crm/a.md": "one"})
    first = pin(project)
    assert pin(write_files(project, {"plugins/crm/a.md": "two"})) != first
    shutil.rmtree(project / "plugins")
    for verb in ("validate", "build"):
        assert cli.refused(verb, project).errors == ["plugin-unresolved"]


def test_declared_digests(cli, publisher, upstream):
    digest = f"sha256:{'a' * 64}"
    assert cli.refused("build", wanting(publisher, source=f"file://{upstream}", digest=digest)).errors == [
        "plugin-digest-mismatch"
    ]
    for unresolvable in (
        {"source": "crm"},
        {"source": f"file://{upstream}", "version": "^3"},
        {"source": f"file://{upstream}#v2.0.0", "version": "^1"},
    ):
        assert cli.refused("build", wanting(publisher, **unresolvable)).errors == ["plugin-unresolved"]
    result = cli.ok("build", wanting(publisher, source="crm", digest=digest))
    assert (result.warnings, result.json["record"]["dependencies"]["plugins"][0]["digest"]) == (
        ["plugin-unresolved"],
        digest,
    )


def test_an_invalid_range_is_an_error_whatever_the_source(cli, publisher, upstream):
    for plugin in (
        {"source": f"file://{upstream}"},
        {"source": "."},
        {"source": "crm", "digest": f"sha256:{'a' * 64}"},
    ):
        for verb in ("validate", "build"):
            refusal = cli.refused(verb, wanting(publisher, version=">=banana", **plugin))
            assert "not a version range" in refusal.finding("plugin-unresolved")["message"]
