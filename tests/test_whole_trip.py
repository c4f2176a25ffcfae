"""Folder to registry and back, and what other tools make of the result."""

import json
import shutil
from pathlib import Path

import pytest

import agentpack
from tests.support.projects import APP_ID, snapshot, without_links_on_windows, write_files, write_project
from tests.support.publisher import Publisher, large_files, signatures_of
from tests.support.tools import run_tool

OWN_FILES = (".agentpack/", "app.lock.json", "dist/")
AWKWARD = {"CLAUDE.md": Path("AGENTS.md"), "tools/run.sh": "#!/bin/sh\n", "déjà vu/" + "n" * 150: "long", "empty": ""}
AWKWARD = without_links_on_windows(AWKWARD)


def project_files(folder):
    return {path: content for path, content in snapshot(folder).items() if not path.startswith(OWN_FILES)}


def make_the_trip(cli, publisher, project, repository, tmp_path):
    released = cli.ok("release", project, "--to", repository, "--key", publisher.key).json
    version = released["record"]["application"]["version"]
    pulled = cli.ok("pull", f"{repository}:{version}", "-o", tmp_path / "pulled", "--key", publisher.pub).json
    assert (pulled["digest"], pulled["reference"], pulled["verified"]) == (
        released["digest"],
        released["reference"],
        True,
    )
    assert Path(pulled["bundle"]).read_bytes() == Path(released["bundle"]).read_bytes()
    cli("unpack", pulled["bundle"], tmp_path / "installed", "--key", publisher.pub)
    assert project_files(tmp_path / "installed") == project_files(project)
    for target in (pulled["bundle"], pulled["reference"], tmp_path / "installed"):
        assert cli.ok("verify", target, "--key", publisher.pub).json["digest"] == released["digest"]


@pytest.fixture
def cosign(tmp_path):
    root = tmp_path / "root.json"
    root.write_text('{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}')
    flags = ("--type", "urn:agentpack:release:v1", "--insecure-ignore-tlog", "--trusted-root", root)
    return lambda verb, key, *rest: run_tool("cosign", verb, "--key", key, *flags, *rest, check=False).returncode


@pytest.mark.parametrize("extra", [dict, large_files], ids=["one layer", "many layers"])
def test_through_a_layout(cli, publisher, tmp_path, extra):
    project = publisher.project(AWKWARD | extra())
    (project / "tools/run.sh").chmod(0o755)
    make_the_trip(cli, publisher, project, f"oci-layout:{tmp_path}/layout", tmp_path)


def test_a_real_project_through_a_real_registry(cli, publisher, registry, samples, tmp_path):
    project = samples / "durable-notebook"
    instructions = (project / "AGENTS.md").read_bytes()
    write_project(project, {"AGENTS.md": instructions, "CLAUDE.md": Path("AGENTS.md")})
    (project / "tools/save-note.ts").chmod(0o755)
    make_the_trip(cli, publisher, project, f"{registry.host}/team/notebook", tmp_path)


@pytest.mark.parametrize("name", ["content-factory-app", "lightweight-content-ops-app"])
def test_an_agent_app_through_a_real_registry(cli, publisher, registry, samples, tmp_path, name):
    make_the_trip(cli, publisher, samples / name, f"{registry.host}/apps/{name}", tmp_path)
    assert (tmp_path / "installed/dist/ui/routes.json").is_file()


@pytest.mark.parametrize(("algorithm", "extra"), [("ed25519", dict), ("p256", dict), ("ed25519", large_files)])
def test_cosign_verifies_the_file_and_the_registry(cosign, stranger, registry, tmp_path, algorithm, extra):
    signer = Publisher(tmp_path / "signer", algorithm=algorithm)
    bundle = signer.release(extra())
    agentpack.push(bundle, f"{registry.host}/team/app")
    on_file = ("--bundle", signatures_of(bundle), bundle)
    in_registry = ("--allow-http-registry", f"{registry.host}/team/app:1.0.0")
    assert cosign("verify-blob-attestation", signer.pub, *on_file) == 0
    assert cosign("verify-attestation", signer.pub, *in_registry) == 0
    assert cosign("verify-blob-attestation", stranger.pub, *on_file) != 0
    assert cosign("verify-attestation", stranger.pub, *in_registry) != 0


def test_oras_pulls_the_same_tarball_and_its_copies_verify(publisher, registry, tmp_path):
    bundle, source = publisher.release(), f"{registry.host}/team/app:1.0.0"
    agentpack.push(bundle, source)
    run_tool("oras", "pull", "--plain-http", source, "-o", tmp_path / "oras")
    assert (tmp_path / "oras" / bundle.name).read_bytes() == bundle.read_bytes()
    run_tool("oras", "cp", "-r", "--from-plain-http", "--to-plain-http", source, f"{registry.host}/prod/app:1.0.0")
    assert agentpack.verify(f"{registry.host}/prod/app:1.0.0", keys=[publisher.pub]).verified
    run_tool("oras", "cp", "-r", "--from-plain-http", "--to-oci-layout", source, f"{tmp_path}/theirs:1.0.0")
    assert agentpack.verify(f"oci-layout:{tmp_path}/theirs:1.0.0", keys=[publisher.pub]).verified


def test_oras_reads_our_layout_with_its_signatures(publisher, registry, tmp_path):
    agentpack.push(publisher.release(), f"oci-layout:{tmp_path}/ours")
    target = f"{registry.host}/team/app:1.0.0"
    run_tool("oras", "cp", "-r", "--from-oci-layout", "--to-plain-http", f"{tmp_path}/ours:1.0.0", target)
    assert agentpack.verify(target, keys=[publisher.pub]).verified


@pytest.mark.parametrize("extra", [dict, large_files], ids=["one layer", "many layers"])
def test_tar_opens_it(publisher, tmp_path, extra):
    project = publisher.project(AWKWARD | extra())
    run_tool("tar", "xzf", agentpack.build(project).bundle, "-C", tmp_path)
    assert project_files(tmp_path / APP_ID) == project_files(project)


def test_the_oci_manifest_depends_on_the_bytes_alone(publisher, tmp_path):
    bundle = publisher.release()
    renamed = write_files(tmp_path / "renamed", {"other.tar.gz": bundle.read_bytes()}) / "other.tar.gz"
    shutil.copy(signatures_of(bundle), signatures_of(renamed))
    references = [agentpack.push(path, f"oci-layout:{tmp_path}/layout").reference for path in (bundle, renamed)]
    assert references[0] == references[1]
    manifest = json.loads((tmp_path / "layout/blobs/sha256" / references[0].rpartition(":")[2]).read_text())
    assert manifest["artifactType"] == "application/vnd.agentpack.bundle.v1"
    assert manifest["layers"][0]["annotations"] == {"org.opencontainers.image.title": bundle.name}
