"""`--single-layer`: the same content, for readers that take only the first layer."""

import json
import random

import pytest

import agentpack
from agentpack.builder import layering
from tests.support.processes import MEMORY_CAP, run_capped
from tests.support.projects import APP_ID, snapshot, write_files
from tests.support.publisher import large_files
from tests.support.tools import run_tool


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(layering, "_ONE_LAYER_BYTES", 0)


@pytest.fixture
def release(cli, publisher, registry):
    def run(project, *flags, to="team/notes", expect=0):
        destination = ("--to", f"{registry.host}/{to}")
        return cli("release", project, *destination, "--key", publisher.key, "--json", *flags, expect=expect)

    return run


def layers_of(reference):
    return json.loads(run_tool("oras", "manifest", "fetch", "--plain-http", reference).stdout)["layers"]


def test_the_first_layer_alone_holds_the_release(cli, release, publisher, registry, tmp_path):
    project = publisher.project(large_files())
    layered = agentpack.build(project, output_dir=tmp_path / "layered")
    whole = release(project, "--single-layer").json
    assert len(layered.record["layers"]) > 1
    assert whole["contentDigest"] == layered.content_digest
    assert agentpack.build(project, output_dir=tmp_path / "again", single_layer=True).digest == whole["digest"]

    [layer] = layers_of(whole["reference"])
    assert layer["digest"] == whole["digest"]
    run_tool("tar", "-xzf", registry.blob_path(layer["digest"]), "-C", tmp_path)
    cli("unpack", whole["reference"], tmp_path / "unpacked", "--key", publisher.pub)
    (tmp_path / "unpacked/.agentpack/signatures.jsonl").unlink()
    assert snapshot(tmp_path / APP_ID) == snapshot(tmp_path / "unpacked")


def test_a_small_release_is_the_same_either_way(cli, publisher):
    project = publisher.project()
    assert cli.ok("build", project, "--single-layer").json["digest"] == cli.ok("build", project).json["digest"]


@pytest.mark.usefixtures("everything_is_large")
def test_content_in_several_layers_is_replaced_only_by_force(release, publisher, registry):
    project, tagged = publisher.project(), f"{registry.host}/team/notes:1.0.0"
    release(project)
    refusal = release(project, "--single-layer", expect=1).finding("version-exists")
    assert "with this content, in several layers" in refusal["message"]
    assert "--force" in refusal["hint"]
    assert len(layers_of(tagged)) > 1

    assert release(project, "--single-layer", "--force").json["status"] == "published"
    for flags in (["--single-layer"], [], ["--force"]):
        assert release(project, *flags).json["status"] == "unchanged"
    assert len(layers_of(tagged)) == 1


@pytest.mark.usefixtures("everything_is_large")
def test_a_floating_tag_moves_to_the_single_layer(release, publisher, registry):
    project = publisher.project()
    release(project, to="team/notes:stable")
    assert release(project, "--single-layer", to="team/notes:stable").json["status"] == "published"
    assert len(layers_of(f"{registry.host}/team/notes:stable")) == 1


def test_a_workspace(cli, release, registry, tmp_path):
    files = {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: Helps.\n---\nHelp.\n" for name in ("big", "small")}
    root = write_files(tmp_path / "skills", files | {"big/knowledge/data.bin": bytes(17 << 20)})

    def statuses(*flags, expect=0):
        members = release(root, "--workspace", *flags, to="team", expect=expect).json["releases"]
        return [member["status"] for member in members]

    assert statuses() == ["published", "published"]
    assert statuses("--single-layer", expect=1) == ["failed", "unchanged"]
    assert statuses("--single-layer", "--force") == ["published", "unchanged"]
    [layer] = layers_of(f"{registry.host}/team/big:0.1.0")
    assert cli.ok("build", root, "--workspace", "--single-layer").json["releases"][0]["digest"] == layer["digest"]


@pytest.mark.slow
def test_a_layer_may_be_larger_than_memory(publisher, registry, tmp_path):
    project, piece = publisher.project(), random.Random(0).randbytes(1 << 20)
    with (project / "weights.bin").open("wb") as file:
        file.writelines([piece] * 300)
    reference = f"{registry.host}/team/notes:1.0.0"
    assert run_capped("release", project, "--single-layer", "--to", reference, "--key", publisher.key) == (0, [])
    assert run_capped("unpack", reference, tmp_path / "agent", "--key", publisher.pub) == (0, [])
    [layer] = layers_of(reference)
    assert layer["size"] > MEMORY_CAP
