"""Tags, co-signing, copying and layer reuse, in real Distribution and in a layout on disk."""

import json
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentpack
from agentpack.core.digests import digest_of
from agentpack.registry.layout import LayoutStore
from agentpack.registry.reference import Reference, parse_reference
from tests.support.processes import command, dying_at, run_apart, run_capped
from tests.support.projects import write_project
from tests.support.publisher import Publisher, large_files, signatures_of
from tests.support.tools import run_tool

DIGEST = f"sha256:{'a' * 64}"


@pytest.fixture(params=["distribution", "referrers API", "layout"])
def repository(request, tmp_path):
    if request.param == "layout":
        return f"oci-layout:{tmp_path}/layout"
    return request.getfixturevalue("registry" if request.param == "distribution" else "simulated").host + "/team/app"


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("localhost/a/b:1", Reference("localhost", "a/b", "1")),
        ("oci://Reg.example.com:5000/a:1.0.0+b5", Reference("reg.example.com:5000", "a", "1.0.0_b5")),
        (f"[::1]:5000/a@{DIGEST}", Reference("[::1]:5000", "a", None, DIGEST)),
        ("docker.io/a", Reference("docker.io", "library/a")),
        ("oci-layout:../my dir:latest", Reference(None, "../my dir", "latest")),
        ("oci-layout:C:\\out", Reference(None, "C:\\out")),
    ],
)
def test_references(text, parsed):
    assert parse_reference(text) == parse_reference(str(parsed)) == parsed


@pytest.mark.parametrize(
    "text",
    [
        "team/app:1",
        "app",
        "example.com/App",
        "example.com/a:",
        "example.com/../a",
        "example.com:99999/a",
        "oci-layout:",
        "ci:hunter2@example.com/a",
    ],
)
def test_what_is_no_reference(cli, text):
    for verb in ("tags", "inspect"):
        assert "hunter2" not in cli(verb, text, expect=2).err


def test_a_url_names_no_registry(cli):
    cli("tags", "https://example.com/a", expect=2)


def test_versions_are_immutable_and_other_tags_move(cli, publisher, repository):
    first, other = publisher.release(version="1.0.0+b5"), publisher.release({"a": ""}, "1.0.0+b5")
    assert cli.ok("push", first, repository).json["record"]["application"]["version"] == "1.0.0+b5"
    again = cli.ok("push", first, repository)
    assert (again.json["transferred"], again.finding("already-published")["severity"]) == (0, "info")
    assert cli.refused("push", other, repository).errors == ["version-exists"]
    assert cli.refused("push", other, f"{repository}:2.0.0").errors == ["tag-mismatch"]
    for bundle in (first, other):
        cli("push", bundle, f"{repository}:latest")
    forced = cli.ok("push", other, repository, "--force").json
    assert cli.ok("tags", repository).json["tags"] == ["1.0.0_b5", "latest"]
    for tag in ("1.0.0+b5", "latest"):
        assert cli.ok("verify", f"{repository}:{tag}", "--key", publisher.pub).json["digest"] == forced["digest"]


def test_an_unsigned_bundle_needs_the_flag(cli, publisher, repository, tmp_path):
    bundle = publisher.build()
    assert cli.refused("push", bundle, repository).errors == ["unsigned"]
    cli("push", bundle, repository, "--allow-unsigned")
    pull = ("pull", f"{repository}:1.0.0", "-o", tmp_path / "out", "--key", publisher.pub)
    assert cli.refused(*pull).errors == ["unsigned"]
    assert not (tmp_path / "out").exists()
    assert cli.ok(*pull, "--allow-unsigned").json["verified"] is False


@pytest.mark.parametrize("version", ["1.0.0", "1"])
def test_a_commit_hash_of_digits_is_an_ordinary_tag(cli, publisher, tmp_path, version):
    repository, key = f"oci-layout:{tmp_path}/layout", ("--key", publisher.pub)
    old, new = publisher.release(version="0.9.0"), publisher.release(version=version)
    cli("push", new, repository)
    for tag in ("4829137", "004829137120"):
        cli("push", new, f"{repository}:{tag}")
        cli("push", old, f"{repository}:{tag}")
        cli("verify", f"{repository}:{tag}", *key)
    assert cli.ok("verify", repository, *key).json["record"]["application"]["version"] == version
    assert cli.refused("push", new, f"{repository}:2").errors == ["tag-mismatch"]


def test_only_a_push_that_changes_nothing_says_so(cli, publisher, tmp_path):
    bundle, repository = publisher.release(), f"oci-layout:{tmp_path}/layout"
    targets = (repository, f"{repository}:stable", f"{repository}:stable")
    assert ["already-published" in cli.ok("push", bundle, target).out for target in targets] == [False, False, True]


def test_a_long_number_is_a_version_for_a_release_that_is_numbered_so(cli, publisher, tmp_path):
    repository, key = f"oci-layout:{tmp_path}/layout", ("--key", publisher.pub)
    for version in ("3", "20261224", "20261225"):
        cli("push", publisher.release(version=version), repository)
    assert cli.ok("verify", repository, *key).json["record"]["application"]["version"] == "20261225"
    index = tmp_path / "layout/index.json"
    index.write_text(index.read_text().replace('"20261224"', '"20261226"'))
    for target in (repository, f"{repository}:20261226"):
        assert cli.refused("verify", target, *key).errors == ["tag-mismatch"]


def test_with_no_tag_the_newest_version_is_taken(cli, publisher, repository):
    for version in ("1.10.0", "1.9.0", "2.0.0-rc.1"):
        agentpack.push(publisher.release(version=version), repository)
    assert cli("tags", repository).out.split() == ["1.9.0", "1.10.0", "2.0.0-rc.1"]
    assert agentpack.verify(repository, keys=[publisher.pub]).record["application"]["version"] == "1.10.0"
    assert cli("inspect", f"{repository}:3.0.0", "--json", expect=3).errors == ["not-found"]


def test_a_second_person_co_signs_a_published_release(cli, publisher, stranger, repository, tmp_path):
    pushed = agentpack.push(publisher.release(), repository)
    assert cli.refused("verify", pushed.reference, "--key", stranger.pub).errors == ["untrusted-key"]
    pulled = agentpack.pull(pushed.reference, output_dir=tmp_path / "theirs", keys=[publisher.pub])
    assert agentpack.push(stranger.sign(pulled.bundle), repository).reference == pushed.reference
    again = agentpack.pull(pushed.reference, output_dir=tmp_path / "again", keys=[publisher.pub])
    assert len(agentpack.verify(again.bundle, keys=[publisher.pub, stranger.pub]).signers) == 2


def test_signers_who_push_at_once_all_arrive(publisher, repository, tmp_path):
    bundle = publisher.build()
    signers = [Publisher(tmp_path / f"signer-{number}") for number in range(4)]
    agentpack.push(bundle, repository, allow_unsigned=True)
    copies = [signer.sign(shutil.copy(bundle, signer.folder)) for signer in signers]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda copy: agentpack.push(copy, repository), copies))
    assert len(agentpack.verify(f"{repository}:1.0.0", keys=[signer.pub for signer in signers]).signers) == 4


def test_several_processes_write_one_layout(cli, publisher, tmp_path):
    versions, layout = [f"1.{minor}.0" for minor in range(5)], f"oci-layout:{tmp_path}/layout"
    commands = [command("push", publisher.release(version=version), layout) for version in versions]
    assert [push.wait() for push in [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]] == [0] * 5
    assert cli.ok("tags", layout).json["tags"] == versions
    assert all(agentpack.verify(f"{layout}:{version}", keys=[publisher.pub]).verified for version in versions)


def test_of_different_pushes_of_one_version_at_once_exactly_one_wins(publisher, tmp_path, monkeypatch):
    bundles = [publisher.release({"a": str(number)}) for number in range(4)]
    together, set_tag = threading.Barrier(len(bundles), timeout=60), LayoutStore.set_tag

    def set_tag_together(*arguments, **options):
        together.wait()
        return set_tag(*arguments, **options)

    monkeypatch.setattr(LayoutStore, "set_tag", set_tag_together)
    for attempt in range(5):
        layout = f"oci-layout:{tmp_path}/layout-{attempt}"
        with ThreadPoolExecutor(len(bundles)) as pool:
            pushes = [pool.submit(agentpack.push, bundle, layout) for bundle in bundles]
        (winner,) = [push.result() for push in pushes if push.exception() is None]
        assert [push.exception().findings[0].code for push in pushes if push.exception()] == ["version-exists"] * 3
        assert agentpack.verify(f"{layout}:1.0.0", keys=[publisher.pub]).record == winner.record


def test_copy_keeps_digest_and_signatures_and_mounts(cli, publisher, stranger, registry, tmp_path):
    pushed = agentpack.push(stranger.sign(publisher.release(large_files())), f"{registry.host}/dev/app")
    source, sent = f"{registry.host}/dev/app:1.0.0", []
    for destination in (f"{registry.host}/prod/app", f"oci-layout:{tmp_path}/usb", f"{registry.host}/gapped/app"):
        copied = cli.ok("copy", source, destination).json
        source = f"{destination}:1.0.0"
        assert (copied["digest"], copied["reference"].partition("@")[2]) == (
            pushed.digest,
            pushed.reference.partition("@")[2],
        )
        assert len(agentpack.verify(source, keys=[publisher.pub, stranger.pub]).signers) == 2
        sent.append(copied["transferred"])
    assert sent == [0, pushed.transferred, pushed.transferred]


@pytest.mark.parametrize("part", ["layer", "manifest", "signature"])
def test_a_registry_that_changes_one_byte(cli, publisher, registry, tmp_path, part):
    pushed = agentpack.push(bundle := publisher.release(), f"{registry.host}/team/app")
    line = digest_of(signatures_of(bundle).read_bytes().strip())
    path = registry.blob_path(
        {"layer": pushed.digest, "manifest": pushed.reference.partition("@")[2], "signature": line}[part]
    )
    content = bytearray(path.read_bytes())
    content[content.rindex(b"1.0.0") if part == "manifest" else -4] ^= 1
    path.write_bytes(content)
    result = cli.refused("pull", f"{registry.host}/team/app:1.0.0", "-o", tmp_path / "out", "--key", publisher.pub)
    assert result.errors == ["bad-signature" if part == "signature" else "digest-mismatch"]
    assert not (tmp_path / "out").exists()


def test_junk_referrers_neither_block_nor_count(cli, publisher, registry, tmp_path):
    bundle, reference = publisher.build(), f"{registry.host}/team/app:1.0.0"
    agentpack.push(bundle, reference, allow_unsigned=True)
    sigstore = "application/vnd.dev.sigstore.bundle.v0.3+json"
    (tmp_path / "junk").write_text("junk")
    shutil.copy(signatures_of(publisher.release(version="2.0.0")), tmp_path / "foreign")

    def attach(kind, name):
        run_tool(
            "oras",
            "attach",
            "--plain-http",
            "--artifact-type",
            kind,
            reference,
            f"{name}:{kind}",
            cwd=tmp_path,
            check=False,
        )
        return cli.refused("verify", reference, "--key", publisher.pub).errors

    assert attach("text/plain", "junk") == ["unsigned"]
    assert attach(sigstore, "junk") == ["bad-signature"]
    assert attach(sigstore, "foreign") == ["signature-mismatch"]
    agentpack.push(publisher.sign(bundle), reference)
    pulled = agentpack.pull(reference, output_dir=tmp_path / "out", keys=[publisher.pub])
    assert signatures_of(pulled.bundle).read_bytes() == signatures_of(bundle).read_bytes()


@pytest.mark.slow
def test_a_small_change_to_400_mb_moves_at_most_a_twentieth(cli, publisher, registry, tmp_path):
    chance, project, repository = random.Random(4), publisher.project(), f"{registry.host}/team/app"
    for index in range(2000):
        (folder := project / f"knowledge/{index % 20}").mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.bin").write_bytes(chance.randbytes(150_000))
    (project / "knowledge/index.bin").write_bytes(chance.randbytes(100_000_000))
    cli("release", project, "--to", repository, "--key", publisher.key, "-o", tmp_path / "operator")
    stored = registry.stored_bytes()
    write_project(project, {"AGENTS.md": "A better prompt.\n", "knowledge/7/new.md": "One more fact.\n"}, "1.0.1")
    released = cli.ok("release", project, "--to", repository, "--key", publisher.key).json
    uploaded, served = registry.stored_bytes() - stored, registry.served_bytes()
    pulled = agentpack.pull(f"{repository}:1.0.1", output_dir=tmp_path / "operator", keys=[publisher.pub])
    downloaded, size = registry.served_bytes() - served, pulled.bundle.stat().st_size
    assert (pulled.digest, size > 400_000_000) == (released["digest"], True)
    assert released["transferred"] <= uploaded <= size * 0.05
    assert pulled.transferred <= downloaded <= size * 0.05
    shutil.rmtree(tmp_path)


def test_a_damaged_old_bundle_is_reused_only_where_it_is_whole(publisher, simulated, tmp_path):
    old = publisher.release(large_files())
    content = bytearray(old.read_bytes())
    content[len(content) // 2] ^= 1
    old.write_bytes(content)
    pushed = agentpack.push(publisher.release(large_files(), "1.0.1"), f"{simulated.host}/app")
    pulled = agentpack.pull(pushed.reference, output_dir=old.parent, keys=[publisher.pub])
    assert (pulled.digest, 2 << 20 < pulled.transferred < 3 << 20) == (pushed.digest, True)


def test_inspect_reads_no_layer_of_a_large_release(cli, publisher, simulated, monkeypatch):
    monkeypatch.setenv("AGENTPACK_MAX_INSPECT_BYTES", "100")
    pushed = agentpack.push(publisher.release(), f"{simulated.host}/app")
    result = cli.ok("inspect", pushed.reference, "--key", publisher.pub).json
    assert (result["record"], result["verified"], len(result["signers"])) == (pushed.record, False, 1)
    assert simulated.sent("GET", pushed.digest) == []


def test_a_push_that_is_killed_at_any_point(publisher, tmp_path):
    old, new = publisher.release(), publisher.release(version="1.1.0")
    versions = []
    for point in range(1, 40):
        tag = f"oci-layout:{tmp_path}/layout-{point}:latest"
        agentpack.push(old, tag)
        finished = run_apart("push", new, tag, prelude=dying_at(point, ["os.rename"])).returncode == 0
        versions.append(agentpack.verify(tag, keys=[publisher.pub]).record["application"]["version"])
        assert agentpack.push(new, tag).digest == agentpack.verify(tag, keys=[publisher.pub]).digest
        if finished:
            break
    assert (len(versions) > 5, set(versions[:-1]), versions[-1]) == (True, {"1.0.0"}, "1.1.0")
    assert json.loads((tmp_path / "layout-1/oci-layout").read_text()) == {"imageLayoutVersion": "1.0.0"}


@pytest.mark.slow
def test_a_gibibyte_is_pushed_and_pulled_under_a_memory_cap(publisher, registry, tmp_path):
    project, block = publisher.project(), random.Random(0).randbytes(1 << 20)
    with (project / "weights.bin").open("wb") as file:
        file.writelines([block] * 1024)
    bundle = publisher.sign(agentpack.build(project).bundle)
    assert run_capped("push", bundle, f"{registry.host}/app") == (0, [])
    assert registry.stored_bytes() > 1 << 30
    assert run_capped("pull", f"{registry.host}/app", "-o", tmp_path / "out", "--key", publisher.pub) == (0, [])
    shutil.rmtree(tmp_path)
