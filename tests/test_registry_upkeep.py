"""Signatures that garbage collection removed or another tool moved, and the order in which a push writes."""

import json
import shutil
import threading
from pathlib import Path

import pytest

import agentpack
from agentpack.core.digests import digest_of, hex_of
from tests.support.publisher import large_files, signatures_of
from tests.support.server import Answer
from tests.support.tools import run_tool


def collect_garbage(registry):
    run_tool("docker-registry", "garbage-collect", "--delete-untagged", registry.folder / "config.yml")


def test_a_push_restores_what_garbage_collection_removed(cli, publisher, stranger, registry, tmp_path):
    bundle, reference = publisher.build(), f"{registry.host}/app:1.0.0"
    theirs = stranger.sign(shutil.copy(bundle, stranger.folder))
    for copy in (publisher.sign(bundle), theirs):
        agentpack.push(copy, reference)
    collect_garbage(registry)
    verify = ("verify", reference, "--key", publisher.pub)
    for command in (verify, (*verify, "--allow-unsigned"), ("copy", reference, f"oci-layout:{tmp_path}/copy")):
        assert cli.refused(*command).errors == ["signature-missing"]
    assert cli.ok("push", bundle, reference).json["findings"] == []
    cli(*verify)
    assert cli.ok("copy", reference, f"oci-layout:{tmp_path}/copy").warnings == ["signature-missing"]
    assert cli.ok("push", bundle, reference).finding("already-published")


def test_a_new_signature_is_listed_although_an_old_one_is_gone(cli, publisher, stranger, registry):
    project, reference = publisher.project(), f"{registry.host}/app:1.0.0"
    # This key's signatures differ each time.
    release = ("release", project, "--to", reference, "--key", stranger.key)
    cli(*release)
    collect_garbage(registry)
    shutil.rmtree(project / "dist")
    cli(*release)
    assert cli.ok("verify", reference, "--key", stranger.pub).json["verified"]


@pytest.mark.parametrize("part", ["manifest", "blob"])
def test_a_layout_that_lost_a_signature(cli, publisher, tmp_path, part):
    bundle, layout = publisher.release(), f"oci-layout:{tmp_path}/layout"
    agentpack.push(bundle, layout)
    entries = json.loads((tmp_path / "layout/index.json").read_text())["manifests"]
    digests = {
        "manifest": next(entry["digest"] for entry in entries if "artifactType" in entry),
        "blob": digest_of(signatures_of(bundle).read_bytes().strip()),
    }
    Path(tmp_path, "layout/blobs/sha256", hex_of(digests[part])).unlink()
    assert cli.refused("verify", layout, "--key", publisher.pub, "--allow-unsigned").errors == ["signature-missing"]
    assert cli.ok("push", bundle, layout).json["findings"] == []
    cli("verify", layout, "--key", publisher.pub)


def test_a_layout_that_skopeo_filled_with_both_tags(cli, publisher, registry, tmp_path):
    pushed = agentpack.push(publisher.release(), f"{registry.host}/app")
    for tag in ("1.0.0", pushed.reference.partition("@")[2].replace(":", "-")):
        places = (f"docker://{registry.host}/app:{tag}", f"oci:{tmp_path}/layout:{tag}")
        run_tool("skopeo", "--insecure-policy", "copy", "--all", "--src-tls-verify=false", *places)
    assert cli.ok("verify", f"oci-layout:{tmp_path}/layout", "--key", publisher.pub).json["verified"]


@pytest.mark.parametrize("wants_subject_first", [False, True])
def test_the_tag_comes_after_everything_else(publisher, simulated, wants_subject_first):
    def quirk(request, _):
        subject = json.loads(request.body).get("subject") if request.body and "/manifests/" in request.path else None
        if subject and wants_subject_first and subject["digest"] not in simulated.manifests["app"]:
            refused.set()
            return Answer(400)
        if "digest=" in request.target and len(request.body) > 1 << 20:
            assert not wants_subject_first or refused.wait(60)
        return None

    refused = threading.Event()
    simulated.quirk, simulated.has_referrers_api = quirk, False
    pushed = agentpack.push(publisher.release(large_files(1)), f"{simulated.host}/app")
    assert simulated.sent("PUT", "/manifests/1.0.0") == simulated.requests[-1:]
    assert agentpack.verify(pushed.reference, keys=[publisher.pub]).verified


def test_layers_and_the_signature_are_sent_at_once(publisher, simulated):
    # It breaks unless the nine large layers and the list of signatures are on their way at the same moment.
    together = threading.Barrier(10, timeout=60)

    def quirk(request, _):
        if request.method == "PUT" and (len(request.body) > 1 << 20 or "/sha256-" in request.path):
            together.wait()

    simulated.quirk, simulated.has_referrers_api = quirk, False
    pushed = agentpack.push(publisher.release(large_files(9)), f"{simulated.host}/app")
    assert agentpack.verify(pushed.reference, keys=[publisher.pub]).verified
