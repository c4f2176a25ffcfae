"""A release counts as unchanged only if it is this content, signed by this key, and whole."""

import json
from dataclasses import replace

import pytest

import agentpack
from agentpack.core.context import Context
from agentpack.core.digests import hex_of
from agentpack.core.errors import StorageError
from agentpack.registry.reference import parse_reference
from agentpack.sources.unchanged import find_unchanged
from agentpack.trust.keys import load_public_key
from agentpack.trust.methods.key import KeyVerifier
from tests.support.forgery import Forgery
from tests.support.publisher import large_files
from tests.support.refusals import refusal
from tests.support.server import Answer

OTHER_DIGEST = "sha256:" + "0" * 64


def find(place, pushed, signer, version="1.0.0", context=None):
    key = KeyVerifier(load_public_key(signer.pub))
    return find_unchanged(parse_reference(place), version, pushed.content_digest, key, context or Context())


@pytest.fixture(params=["layout", "registry"])
def place(request, tmp_path):
    if request.param == "layout":
        return f"oci-layout:{tmp_path}/layout"
    return f"{request.getfixturevalue('registry').host}/team/app"


def test_the_same_release_is_found_and_any_difference_is_not(place, publisher, stranger):
    pushed = agentpack.push(publisher.release(), place)
    expected = replace(pushed, bundle=None, transferred=0)
    digest = pushed.reference.rpartition("@")[2]
    for spelling in (place, f"{place}:1.0.0", pushed.reference, f"{place}:1.0.0@{digest}"):
        assert find(spelling, pushed, publisher) == expected
    assert find(f"{place}:1.0.0@{OTHER_DIGEST}", pushed, publisher) is None
    assert find(f"{place}:latest", pushed, publisher) is None
    assert find(f"{place}:latest@{digest}", pushed, publisher) is None
    assert find(place, pushed, publisher, "1.0.1") is None
    assert find(place, pushed, stranger) is None
    assert find(place, replace(pushed, record={"lock": {"digest": OTHER_DIGEST}}), publisher) is None

    agentpack.push(pushed.bundle, f"{place}:latest")
    assert find(f"{place}:latest", pushed, publisher) == expected
    assert find(f"{place}:latest", pushed, publisher, "1.0.1") is None


def test_a_newer_version_does_not_hide_it(publisher, tmp_path):
    place = f"oci-layout:{tmp_path}/layout"
    pushed = agentpack.push(publisher.release(), place)
    agentpack.push(publisher.release(version="2.0.0"), place)
    assert find(place, pushed, publisher).reference == pushed.reference


def test_a_signature_that_is_not_about_the_manifest_does_not_count(publisher, tmp_path):
    place = f"oci-layout:{tmp_path}/layout"
    pushed = agentpack.push(Forgery(publisher.build()).write(publisher.private), place)
    assert find(place, pushed, publisher) is None


def test_a_registry_that_denies_readers_a_missing_repository(publisher, simulated):
    def only_pushers(request, _):
        if request.path == "/token":
            return Answer(200, {"token": request.query["scope"][0].rpartition(",")[2]})
        if request.headers.get("Authorization") == "Bearer push":
            return None
        return Answer(401, headers={"WWW-Authenticate": f'Bearer realm="http://{simulated.host}/token"'})

    simulated.quirk = only_pushers
    assert find(f"{simulated.host}/app", agentpack.build(publisher.project()), publisher) is None


def test_a_missing_or_unsigned_release_is_not_unchanged(place, publisher, tmp_path):
    built = agentpack.build(publisher.project())
    assert find(place, built, publisher) is None
    assert not (tmp_path / "layout").exists()
    agentpack.push(built.bundle, place, allow_unsigned=True)
    assert find(place, built, publisher) is None


def test_the_loss_of_any_blob_is_a_change(publisher, tmp_path):
    place, blobs = f"oci-layout:{tmp_path}/layout", tmp_path / "layout/blobs/sha256"
    pushed = agentpack.push(publisher.release(large_files()), place)
    manifest = json.loads((blobs / pushed.reference.rpartition(":")[2]).read_bytes())
    assert len(manifest["layers"]) > 1
    for listed in (manifest["config"], *manifest["layers"]):
        blob = blobs / hex_of(listed["digest"])
        blob.rename(tmp_path / "aside")
        assert find(place, pushed, publisher) is None
        (tmp_path / "aside").rename(blob)
    assert find(place, pushed, publisher).digest == pushed.digest


@pytest.mark.parametrize("failing", ["/manifests/1.0.0", "/blobs/", "/manifests/sha256-"])
def test_a_registry_that_fails_is_an_error(publisher, simulated, failing):
    pushed = agentpack.push(publisher.release(), f"{simulated.host}/app")
    simulated.quirk = lambda request, _: Answer(418) if failing in request.path else None
    finding = refusal(find, f"{simulated.host}/app", pushed, publisher, raises=StorageError)
    assert finding.code == "registry-failed"
