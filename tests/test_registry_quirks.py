"""What hosted registries and bad networks do, simulated on loopback."""

import gzip
import itertools
import socket
import time
from dataclasses import replace

import pytest

import agentpack
from agentpack.core.digests import digest_of
from agentpack.registry import http
from tests.support.distribution import free_port
from tests.support.publisher import large_files
from tests.support.server import Answer, serving


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between attempts, which are noted instead of taken."""
    taken = []
    monkeypatch.setattr(
        http, "time", type("Clock", (), {"sleep": staticmethod(taken.append), "time": staticmethod(time.time)})
    )
    return taken


def no_chunks(request, _):
    return Answer(405) if request.method == "PATCH" or "Transfer-Encoding" in request.headers else None


def created_for_accepted(request, usual):
    answer = usual(request)
    return replace(answer, status=201) if answer.status == 202 else answer


def no_replayed_cookies(request, usual):
    answer = Answer(403) if "Cookie" in request.headers else usual(request)
    return replace(answer, headers=answer.headers | {"Set-Cookie": "sid=1; Path=/"})


def labelled_gzip(request, usual):
    answer = usual(request)
    if request.method != "GET" or answer.status != 200:
        return answer
    body = gzip.compress(answer.body) if "/manifests/" in request.path else answer.body
    return (
        replace(answer, body=body, headers=answer.headers | {"Content-Encoding": "gzip"})
        if isinstance(body, bytes)
        else answer
    )


def failing_at_first(status, **headers):
    seen = set()

    def quirk(request, _):
        is_new = (request.method, request.target) not in seen
        seen.add((request.method, request.target))
        return Answer(status, headers=headers) if is_new else None

    return quirk


def trip(cli, publisher, simulated, tmp_path, files=None):
    pushed = agentpack.push(publisher.release(files), f"{simulated.host}/team/app")
    assert agentpack.pull(pushed.reference, output_dir=tmp_path / "out", keys=[publisher.pub]).digest == pushed.digest
    return pushed


@pytest.mark.parametrize("has_api", [True, False], ids=["referrers API", "fallback tag"])
@pytest.mark.parametrize("quirk", [no_chunks, created_for_accepted, no_replayed_cookies, labelled_gzip])
def test_hosted_registries(cli, publisher, simulated, tmp_path, quirk, has_api):
    simulated.quirk, simulated.has_referrers_api = quirk, has_api
    trip(cli, publisher, simulated, tmp_path, large_files(1, 5 << 20))
    assert any(tag.startswith("sha256-") for tag in simulated.tags["team/app"]) != has_api


def test_a_201_for_a_mount_that_did_not_happen(cli, publisher, simulated, tmp_path):
    trip(cli, publisher, simulated, tmp_path)
    simulated.quirk = lambda request, usual: (
        created_for_accepted(replace(request, target=request.path), usual) if request.method == "POST" else None
    )
    assert cli.ok("copy", f"{simulated.host}/team/app:1.0.0", f"{simulated.host}/prod/app").json["transferred"] > 0
    cli("verify", f"{simulated.host}/prod/app:1.0.0", "--key", publisher.pub)


@pytest.mark.parametrize("location", ["/artifacts-uploads/1?state=a%2Bb%3D&x=", "1?state=a%2Bb%3D&x="])
def test_an_upload_location_is_kept_as_given(cli, publisher, simulated, tmp_path, location):
    simulated.upload_location = location
    trip(cli, publisher, simulated, tmp_path)
    assert all(f"{location}&digest=sha256" in request.target for request in simulated.sent("PUT", "digest="))


def test_a_gateways_page_is_not_an_empty_list_of_signatures(cli, publisher, simulated):
    reference = agentpack.push(publisher.release(), f"{simulated.host}/team/app").reference
    simulated.has_referrers_api = False
    simulated.quirk = lambda request, _: Answer(200, b"<html>") if "/manifests/sha256-" in request.path else None
    assert cli("verify", reference, "--allow-unsigned", "--json", expect=3).errors == ["registry-failed"]


def test_the_fallback_tag_answered_with_the_subject(cli, publisher, simulated, tmp_path):
    def quirk(request, usual):
        is_miss = "/manifests/sha256-" in request.path and request.method == "GET" and usual(request).status == 404
        return usual(replace(request, target=request.path.replace("sha256-", "sha256:"))) if is_miss else None

    simulated.quirk, simulated.has_referrers_api = quirk, False
    trip(cli, publisher, simulated, tmp_path)


@pytest.mark.parametrize("has_api", [True, False])
def test_a_second_push_writes_nothing_so_tags_may_be_immutable(cli, publisher, simulated, has_api):
    simulated.has_referrers_api, bundle = has_api, publisher.release()
    cli("push", bundle, f"{simulated.host}/app")
    assert simulated.requests[-1].path.endswith("/manifests/1.0.0")
    simulated.quirk = lambda request, _: (
        None if request.method in ("GET", "HEAD") else Answer(400, {"errors": [{"message": "immutable"}]})
    )
    cli("push", bundle, f"{simulated.host}/app")
    assert "immutable" in cli("push", publisher.release({"a": ""}), f"{simulated.host}/app", "--force", expect=3).err


def test_paged_tags_and_referrers(cli, publisher, stranger, simulated):
    simulated.page_size = 1
    for version in ("1.10.0", "1.2.0", "1.9.0"):
        agentpack.push(stranger.sign(publisher.release(version=version)), f"{simulated.host}/app")
    assert cli.ok("tags", f"{simulated.host}/app").json["tags"] == ["1.2.0", "1.9.0", "1.10.0"]
    assert len(agentpack.verify(f"{simulated.host}/app:1.2.0", keys=[publisher.pub, stranger.pub]).signers) == 2


def test_a_referrer_that_cannot_be_fetched(cli, publisher, stranger, simulated):
    pushed = agentpack.push(stranger.sign(publisher.release()), f"{simulated.host}/app")
    first_signature = list(simulated.manifests["app"])[1]
    simulated.quirk = lambda request, _: Answer(400) if first_signature in request.path else None
    cli("verify", pushed.reference, "--key", stranger.pub)
    cli("verify", pushed.reference, "--key", publisher.pub, "--allow-unsigned", expect=3)


def test_a_changed_manifest(cli, publisher, simulated):
    digest = agentpack.push(publisher.release(), f"{simulated.host}/app").reference.partition("@")[2]
    simulated.manifests["app"][digest] += b" "
    for name in (":1.0.0", f"@{digest}"):
        assert cli.refused("verify", f"{simulated.host}/app{name}", "--key", publisher.pub).errors == [
            "digest-mismatch"
        ]
    assert digest_of(simulated.manifests["app"][digest]) != digest


@pytest.mark.parametrize("status", [0, 429, 500, 502, 503], ids=lambda status: str(status or "reset"))
def test_every_request_fails_once(cli, publisher, simulated, tmp_path, pauses, status):
    simulated.quirk = failing_at_first(status, **{"Retry-After": 7})
    trip(cli, publisher, simulated, tmp_path)
    assert (7 in pauses) == bool(status)


def test_what_does_not_heal_is_given_up_soon(cli, simulated, pauses):
    simulated.quirk = lambda *_: Answer(503)
    assert cli("tags", f"{simulated.host}/app", "--json", expect=3).errors == ["registry-failed"]
    assert 0 < sum(pauses) < 5
    pauses.clear()
    assert "check the host" in cli("tags", f"127.0.0.1:{free_port()}/app", expect=3).err
    assert pauses == []


def test_a_server_that_never_answers(cli, pauses, monkeypatch):
    monkeypatch.setattr(http, "_FIRST_CONTACT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = cli("tags", f"127.0.0.1:{silent.getsockname()[1]}/app", "--json", expect=3)
    assert (result.errors, pauses) == (["registry-unreachable"], [])


def test_a_push_that_breaks_off_at_any_request(cli, publisher, simulated):
    old, new = publisher.release(), publisher.release(version="1.1.0")
    for point in itertools.count():
        tag, count = f"{simulated.host}/app-{point}:latest", itertools.count()
        agentpack.push(old, tag)
        simulated.quirk = lambda *_, count=count, point=point: Answer(0) if next(count) >= point else None
        code = cli("push", new, tag, expect=None).code
        simulated.quirk = lambda *_: None
        assert agentpack.verify(tag, keys=[publisher.pub]).record["application"]["version"] == (
            "1.0.0" if code else "1.1.0"
        )
        assert agentpack.push(new, tag).digest == agentpack.verify(tag, keys=[publisher.pub]).digest
        if code == 0:
            break
    assert point > 10


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_download_goes_on_where_it_broke(cli, publisher, simulated, tmp_path, honours_ranges):
    cuts = iter([300_000, 600_000])

    def quirk(request, usual):
        answer = usual(request if honours_ranges else replace(request, headers={}))
        return (
            replace(answer, cut_at=next(cuts, None))
            if request.method == "GET" and len(answer.body) > 600_000
            else answer
        )

    simulated.quirk = quirk
    trip(cli, publisher, simulated, tmp_path, large_files(1))
    assert (
        next(request.headers["Range"] for request in simulated.requests if "Range" in request.headers)
        == "bytes=300000-"
    )


@pytest.mark.parametrize("damaged", [False, True])
def test_the_next_pull_resumes(cli, publisher, simulated, tmp_path, damaged):
    pushed = agentpack.push(publisher.release(large_files(1)), f"{simulated.host}/app")
    pull = ("pull", pushed.reference, "-o", tmp_path / "out", "--key", publisher.pub)

    def quirk(request, usual):
        is_layer = pushed.digest in request.path
        return (
            (Answer(503) if "Range" in request.headers else replace(usual(request), cut_at=1_500_000))
            if is_layer
            else None
        )

    simulated.quirk = quirk
    cli(*pull, expect=3)
    (part,) = (tmp_path / "out").glob("*/*")
    if damaged:
        part.write_bytes(bytes(1_500_000))
    simulated.quirk = lambda *_: None
    assert cli.ok(*pull).json["transferred"] == pushed.bundle.stat().st_size - (0 if damaged else 1_500_000)
    assert len(list((tmp_path / "out").iterdir())) == 2


@pytest.mark.parametrize("status", [200, 401, 404, 422, 429, 500, None])
def test_a_referrers_api_that_leads_nowhere(cli, publisher, simulated, tmp_path, status):
    with serving(lambda _: Answer(status, b"<html>")) as site:
        answer = Answer(303, headers={"Location": f"http://{site}/page"}) if status else Answer(424)
        simulated.has_referrers_api = False
        simulated.quirk = lambda request, _: answer if "/referrers/" in request.path else None
        trip(cli, publisher, simulated, tmp_path)


def test_a_referrers_api_that_is_redirected_to_a_list(cli, publisher, simulated, tmp_path):
    with serving(simulated.usual) as mirror:
        simulated.quirk = lambda request, _: (
            Answer(307, headers={"Location": f"http://{mirror}{request.path}"})
            if "/referrers/" in request.path
            else None
        )
        trip(cli, publisher, simulated, tmp_path)
    assert list(simulated.tags["team/app"]) == ["1.0.0"]


def cosign_policy(request, usual):
    """Harbor's: a manifest can be read only if it is a signature or has one."""
    answer = usual(request)
    if request.method == "PUT" or "/manifests/" not in request.path or answer.status != 200:
        return answer
    listed = usual(replace(request, target=f"/v2/app/referrers/{digest_of(answer.body)}"))
    if b'"subject"' in answer.body or listed.body["manifests"]:
        return answer
    return Answer(412, {"errors": [{"code": "PROJECTPOLICYVIOLATION", "message": "not signed"}]})


@pytest.mark.parametrize("is_tagged", [False, True])
@pytest.mark.parametrize("command", ["push", "release"])
def test_a_push_is_finished_where_unsigned_manifests_are_withheld(cli, publisher, simulated, command, is_tagged):
    project, place = publisher.project(), f"{simulated.host}/app"
    bundle = agentpack.build(project).bundle
    cli("push", bundle, place, "--allow-unsigned")
    if not is_tagged:
        simulated.tags["app"].clear()
    simulated.quirk = cosign_policy
    if command == "push":
        cli("push", publisher.sign(bundle), place)
    else:
        cli("release", project, "--key", publisher.key, "--to", place)
    cli("verify", f"{place}:1.0.0", "--key", publisher.pub)


def test_a_version_that_is_withheld_is_replaced_only_by_force(cli, publisher, simulated):
    cli("push", publisher.build(), f"{simulated.host}/app", "--allow-unsigned")
    simulated.quirk, before = cosign_policy, dict(simulated.tags["app"])
    push = ("push", publisher.release({"other": ""}), f"{simulated.host}/app")
    assert "policy withholds 1.0.0" in cli(*push, expect=3).err
    assert simulated.tags["app"] == before
    cli(*push, "--force")
    assert simulated.tags["app"] != before


def test_a_login_that_may_only_push_is_told_what_it_lacks(cli, publisher, simulated, monkeypatch):
    for name, value in {"": simulated.host, "_USERNAME": "AWS", "_PASSWORD": "for-tests"}.items():
        monkeypatch.setenv(f"AGENTPACK_REGISTRY{name}", value)

    def deny(part):
        def quirk(request, _):
            if "Authorization" not in request.headers:
                return Answer(401, headers={"WWW-Authenticate": 'Basic realm="ecr"'})
            return Answer(403) if request.method == "GET" and part in request.path else None

        simulated.quirk = quirk

    project, place = publisher.project(), f"{simulated.host}/app"
    release = ("release", project, "--key", publisher.key, "--to", place)
    deny("/blobs/")
    bundle = cli.ok(*release).json["bundle"]
    cli("push", bundle, place)
    assert "ecr:GetDownloadUrlForLayer" in cli(*release, expect=3).err
    simulated.tags["app"].clear()
    cli(*release)
    assert list(simulated.tags["app"]) == ["1.0.0"]
    deny("/manifests/")
    assert "ecr:BatchGetImage" in cli("push", bundle, place, expect=3).err
