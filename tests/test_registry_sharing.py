"""Many repositories of one host are handled at once, with one login and one pool."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import urllib3

import agentpack
from agentpack.core.context import Context
from agentpack.core.errors import StorageError, UsageError
from agentpack.registry import host, remote, signatures
from agentpack.registry.connect import open_store
from agentpack.registry.published import look_up
from agentpack.registry.reference import parse_prefix, parse_reference
from agentpack.sources.local_bundle import open_bundle
from agentpack.sources.unchanged import find_unchanged
from agentpack.trust.keys import load_public_key
from agentpack.trust.methods.key import KeyVerifier
from agentpack.workflows.push import push_bundle
from tests.support.projects import write_files
from tests.support.refusals import refusal
from tests.support.server import Answer, serving
from tests.test_registry_logins import BASIC, PASSWORD, authority, docker_config, guarded, tokens  # noqa: F401

NAMES = [f"app-{number}" for number in range(8)]


def push_all(bundle, prefix, context):
    def push(name):
        local = open_bundle(bundle, context)
        return push_bundle(local, parse_prefix(prefix).below(name), context.without_progress(), force=False)

    with ThreadPoolExecutor(len(NAMES)) as threads:
        return list(threads.map(push, NAMES))


def count_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def test_one_probe_and_one_run_of_the_helper_serve_all(publisher, guarded, authority, tmp_path, monkeypatch):  # noqa: F811
    script = f"""#!/bin/sh\necho run >> "$0.runs"\necho '{{"Username": "ci", "Secret": "{PASSWORD}"}}'\n"""
    (write_files(tmp_path / "bin", {"docker-credential-test": script}) / "docker-credential-test").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    docker_config(credsStore="test")
    probes = count_calls(monkeypatch, host, "speaks_tls")
    pushed = push_all(publisher.release(), guarded.host, Context(ca_file=authority.certificate_file))
    assert len(probes) == 1
    assert (tmp_path / "bin/docker-credential-test.runs").read_text() == "run\n"
    for release in pushed:
        assert agentpack.verify(release.reference, keys=[publisher.pub], ca_file=authority.certificate_file).verified


def test_each_repository_gets_one_token_for_itself_alone(publisher, tokens):  # noqa: F811
    docker_config(auths={tokens.host: {"auth": BASIC}})
    context, bundle = Context(), publisher.release()
    for _ in range(2):
        push_all(bundle, f"{tokens.host}/team", context)
    assert sorted(tokens.asked) == [[f"repository:team/{name}:pull,push"] for name in NAMES]


def test_a_known_challenge_is_answered_in_advance_and_a_wrong_guess_does_no_harm(simulated):
    def token_service(request):
        repository = request.query["scope"][0].split(":")[1]
        is_responsible = request.path == f"/{repository[0]}"
        return Answer(200, {"token": f"for-{repository}"}) if is_responsible else Answer(401)

    with serving(token_service) as realm:

        def quirk(request, _):
            repository = request.path.split("/")[2]
            if request.headers.get("Authorization") == f"Bearer for-{repository}":
                return None
            return Answer(401, headers={"WWW-Authenticate": f'Bearer realm="http://{realm}/{repository[0]}"'})

        simulated.quirk, context = quirk, Context()
        for name in ("a1", "a2", "b1"):
            assert open_store(parse_prefix(simulated.host).below(name), context).tags() == []
    refused = [request.path for request in simulated.requests if "Authorization" not in request.headers]
    assert refused == ["/v2/a1/tags/list", "/v2/b1/tags/list"]


def test_a_refused_password_is_not_offered_to_a_public_repository(simulated):
    def quirk(request, _):
        if "private" in request.path or "Authorization" in request.headers:
            return Answer(401, headers={"WWW-Authenticate": "Basic"})
        return None

    docker_config(auths={simulated.host: {"auth": BASIC}})
    simulated.quirk, context, prefix = quirk, Context(), parse_prefix(simulated.host)
    assert refusal(open_store(prefix.below("private"), context).tags, raises=StorageError).code == "registry-denied"
    assert open_store(prefix.below("public"), context).tags() == []


def test_pushes_wait_for_their_fallback_tags_together_and_keep_their_connections(publisher, registry, monkeypatch):
    # It breaks unless all pushes are waiting at the same moment.
    together = threading.Barrier(len(NAMES), timeout=60)
    monkeypatch.setattr(remote, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: together.wait()))
    opened = count_calls(monkeypatch, urllib3.connection.HTTPConnection, "connect")
    push_all(publisher.release(), registry.host, Context())
    # Each push sends four blobs and two questions at once.
    assert 0 < len(opened) <= 6 * len(NAMES)


def test_an_unchanged_release_takes_six_requests(publisher, simulated):
    simulated.has_referrers_api, context, bundle = False, Context(), publisher.release()
    for name in ("one", "two"):
        pushed = agentpack.push(bundle, f"{simulated.host}/{name}")
    for name in ("one", "two"):
        simulated.requests.clear()
        place = parse_reference(f"{simulated.host}/{name}")
        assert find_unchanged(
            place, "1.0.0", pushed.content_digest, KeyVerifier(load_public_key(publisher.pub)), context
        )
    assert (len(simulated.requests), simulated.sent("GET", "/referrers/")) == (6, [])


def test_signatures_are_found_where_only_some_repositories_have_the_referrers_api(publisher, simulated):
    context, bundle = Context(), publisher.release()
    for name, simulated.has_referrers_api in (("old", False), ("new", True)):
        agentpack.push(bundle, f"{simulated.host}/{name}")
        published = look_up(open_store(parse_reference(f"{simulated.host}/{name}"), context))
        assert len(list(signatures.fetch(published.store, published.digest))) == 1


@pytest.mark.parametrize(
    ("prefix", "member"),
    [
        ("Example.com", "example.com/app"),
        ("localhost:5000/", "localhost:5000/app"),
        ("[::1]:5000", "[::1]:5000/app"),
        ("oci://registry/a/b/", "registry/a/b/app"),
        ("docker.io/acme", "docker.io/acme/app"),
        ("docker.io", "docker.io/library/app"),
        ("oci-layout:out/", "oci-layout:out/app"),
        ("oci-layout:/", "oci-layout:/app"),
    ],
)
def test_a_member_lies_below_its_prefix(prefix, member):
    assert str(parse_prefix(prefix).below("app")) == member


@pytest.mark.parametrize(
    "prefix", ["example.com/a:1.0", "example.com/a:v/", f"example.com@sha256:{'0' * 64}", "oci-layout:out:latest"]
)
def test_a_prefix_takes_no_tag_or_digest(prefix):
    assert "no tag or digest" in refusal(parse_prefix, prefix, raises=UsageError).message


@pytest.mark.parametrize("prefix", ["", "/", "team", "example.com/Team", "https://example.com", "oci-layout:"])
def test_what_is_no_prefix(prefix):
    assert refusal(parse_prefix, prefix, raises=UsageError).code == "reference-invalid"


@pytest.mark.parametrize("prefix", ["example.com/team", "oci-layout:out"])
@pytest.mark.parametrize("name", ["", "..", "a/b", "a:1", "App", "a\n"])
def test_a_name_cannot_leave_its_prefix(prefix, name):
    assert refusal(parse_prefix(prefix).below, name, raises=UsageError).code == "reference-invalid"
