"""Packages come through the user's cache, and are verified just the same."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentpack
from agentpack.bundle.facts import Pin
from agentpack.bundle.sinks import Extractor
from agentpack.core.context import Context
from agentpack.core.documents import Document
from agentpack.packages.fetcher import Fetcher, Resolved
from agentpack.registry.cache import cache_folder
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer, Trusted
from tests.support.projects import write_files, write_project
from tests.support.publisher import large_files
from tests.support.tools import REPOSITORY, commit_all, git

NOTE = {"note.txt": "hello"}
SKILL = "---\nname: greet\ndescription: Greets people when they arrive.\n---\nSay hello.\n"
HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hi"}]}]}}


def trusting(*signers, **rules):
    keys = tuple(Trusted(signer.key.stem, KeyVerifier(signer.private.public)) for signer in signers)
    return Policy((Layer(Document("trust.toml", rules), keys),))


def refused(code):
    return pytest.raises(agentpack.AgentpackError, match=rf"\[{code}\]")


def note_in(opened):
    with opened as release:
        return release.contents.tree.read("note.txt")


def requests_to(registry):
    time.sleep(0.2)  # A line is written just after its answer.
    return [line for line in (registry.folder / "log").read_text().splitlines() if " /v2/" in line]


@pytest.fixture
def online(tmp_path):
    return Fetcher(tmp_path, Context())


@pytest.fixture
def offline(tmp_path):
    return Fetcher(tmp_path, Context(), offline=True)


@pytest.fixture
def source(registry):
    return f"{registry.host}/team/notes"


@pytest.fixture
def cached(online, publisher, source):
    agentpack.push(publisher.release(NOTE), source)
    resolved = online.resolve(source, None)
    assert note_in(online.open_verified(resolved, trusting(publisher), None)) == b"hello"
    return resolved


def test_where_the_cache_lies(monkeypatch, tmp_path):
    assert cache_folder().is_relative_to(tmp_path.parent)
    monkeypatch.delenv("AGENTPACK_CACHE")
    monkeypatch.setenv("AGENTPACK_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "cache"
    monkeypatch.delenv("AGENTPACK_HOME")
    assert "agentpack" in cache_folder().parts


def test_ranges_tags_and_prereleases(online, publisher, source):
    agentpack.push(publisher.release(version="2.0.0-rc.1"), source)
    with refused("not-found") as caught:
        online.resolve(source, None)
    assert "only prereleases" in caught.value.findings[0].hint
    assert online.resolve(source, "2.0.0-rc.1").tag == "2.0.0-rc.1"
    assert online.newest(source, None) is None
    for version in ("1.2.0", "1.10.0"):
        pushed = agentpack.push(publisher.release(version=version), source)
    assert online.resolve(source, "^1") == Resolved(source, pushed.reference.partition("@")[2], "1.10.0")
    assert online.resolve(pushed.reference, None).digest == online.resolve(f"{source}:1.10.0", "^1").digest
    assert online.newest(source, "~1.2") == "1.2.0"
    with refused("not-found") as caught:
        online.resolve(source, "^3")
    assert "the newest is 1.10.0" in caught.value.findings[0].hint
    for arguments in ((source, ">>1"), (f"{source}:1.2.0", "^2")):
        with refused("usage"):
            online.resolve(*arguments)


def opening_apart(resolved, publisher):
    script = f"""
import pathlib
from agentpack.core.context import Context
from agentpack.packages.fetcher import Fetcher, Resolved
from agentpack.trust.policy import choose_policy
policy = choose_policy([{str(publisher.pub)!r}], None)
with Fetcher(pathlib.Path(), Context()).open_verified({resolved!r}, policy, None) as release:
    print(release.contents.tree.read("note.txt"))
"""
    return [sys.executable, "-c", script]


def test_a_cached_release_needs_no_request(cached, publisher, registry):
    before = requests_to(registry)
    result = subprocess.run(opening_apart(cached, publisher), cwd=REPOSITORY, capture_output=True, text=True)
    assert result.stdout == "b'hello'\n", result.stderr
    assert requests_to(registry) == before


def test_a_second_project_downloads_no_blob(cached, publisher, registry, tmp_path):
    before = len(requests_to(registry))
    fetcher = Fetcher(tmp_path / "second", Context())
    assert note_in(fetcher.open_verified(fetcher.resolve(cached.source, "^1"), trusting(publisher), None)) == b"hello"
    made = requests_to(registry)[before:]
    assert made
    assert not [line for line in made if "/blobs/" in line]


def test_offline_answers_from_what_was_downloaded(cached, online, offline, publisher, registry, source):
    agentpack.push(publisher.release(version="1.1.0"), source)
    newer = online.resolve(source, None)
    before = requests_to(registry)
    assert offline.resolve(source, None) == cached
    assert offline.newest(source, "^1") == "1.0.0"
    assert note_in(offline.open_intact(cached)) == b"hello"
    for attempt in (
        lambda: offline.resolve(source, "^1.1"),
        lambda: offline.resolve(f"{source}:1.1.0", None),
        lambda: offline.newest(f"{source}-other", None),
        lambda: note_in(offline.open_verified(newer, trusting(publisher), None)),
    ):
        with refused("not-cached"):
            attempt()
    assert requests_to(registry) == before


def test_a_layout_is_no_network(offline, publisher, tmp_path):
    agentpack.push(publisher.release(NOTE), f"oci-layout:{tmp_path}/layout")
    resolved = offline.resolve("oci-layout:layout", "^1")
    assert note_in(offline.open_verified(resolved, trusting(publisher), None)) == b"hello"


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def make_folder(path):
    path.unlink()
    (path / "inner").mkdir(parents=True)


def test_damage_is_mended_or_reported(cached, online, offline, publisher, tmp_path):
    policy = trusting(publisher)
    for kind in ("manifests", "tarballs", "signatures"):
        for damage in (flip, make_folder, os.unlink, lambda path: path.write_bytes(b"")):
            (entry,) = (cache_folder() / kind).iterdir()
            damage(entry)
            with pytest.raises(agentpack.AgentpackError) as caught:
                note_in(offline.open_verified(cached, policy, None))
            assert "not-cached" in [finding.code for finding in caught.value.findings]
            (staging := tmp_path / "staging").mkdir()
            assert note_in(online.open_verified(cached, policy, Extractor(staging))) == b"hello"
            shutil.rmtree(staging)
            assert note_in(offline.open_verified(cached, policy, None)) == b"hello"


def test_another_sound_tarball_cannot_stand_in(online, offline, publisher, source):
    agentpack.push(publisher.release(NOTE | large_files()), source)
    resolved = online.resolve(source, None)
    assert note_in(online.open_intact(resolved)) == note_in(offline.open_intact(resolved))
    (entry,) = (cache_folder() / "tarballs").iterdir()
    for damage in (flip, lambda path: shutil.copy(publisher.release({"note.txt": "other"}), path)):
        damage(entry)
        with refused("not-cached"):
            note_in(offline.open_intact(resolved))


def test_the_policy_holds_for_the_cache_too(cached, online, offline, publisher, stranger):
    for fetcher in (online, offline):
        for code, resolved, policy in (
            ("untrusted-key", cached, trusting(stranger)),
            ("key-revoked", cached, trusting(publisher, revoked={"keys": [publisher.private.public.fingerprint]})),
            ("release-revoked", cached, trusting(publisher, revoked={"releases": [cached.digest]})),
            ("other-application", cached, trusting(publisher)._replace(application="com.example.other")),
            ("tag-mismatch", cached._replace(tag="2.0.0"), trusting(publisher)),
            ("tag-mismatch", Resolved(f"{cached.source}:2.0.0", cached.digest), trusting(publisher)),
            ("reference-invalid", cached._replace(digest="sha256:../../outside"), trusting(publisher)),
        ):
            with refused(code):
                note_in(fetcher.open_verified(resolved, policy, None))


def test_a_later_signature_is_fetched(online, offline, publisher, stranger, source, tmp_path):
    agentpack.push(bundle := publisher.release(NOTE), source)
    resolved = online.resolve(source, None)
    note_in(online.open_verified(resolved, trusting(publisher), None))
    both = trusting(publisher, stranger, threshold=2)
    with refused("threshold-unmet"):
        note_in(online.open_verified(resolved, both, None))
    agentpack.push(stranger.sign(bundle), source)
    (staging := tmp_path / "staging").mkdir()
    assert note_in(online.open_verified(resolved, both, Extractor(staging))) == b"hello"
    assert note_in(offline.open_verified(resolved, both, None)) == b"hello"


def test_no_layer_is_downloaded_for_a_stranger(online, publisher, stranger, registry, source):
    pushed = agentpack.push(stranger.release(NOTE), source)
    before = len(requests_to(registry))
    with refused("untrusted-key"):
        note_in(online.open_verified(online.resolve(source, None), trusting(publisher), None))
    assert not [line for line in requests_to(registry)[before:] if pushed.digest in line]


@pytest.mark.parametrize("fault", ["unwritable", "full"])
def test_a_useless_cache_stops_nothing(fault, monkeypatch, publisher, source, tmp_path):
    agentpack.push(publisher.release(NOTE), source)
    if fault == "unwritable":
        cache_folder().write_text("a file is in the way")
    else:
        real = shutil.disk_usage

        def usage(path):
            return real(path)._replace(free=0) if path.is_relative_to(cache_folder()) else real(path)

        monkeypatch.setattr(shutil, "disk_usage", usage)
    fetcher = Fetcher(tmp_path, Context())
    assert note_in(fetcher.open_verified(fetcher.resolve(source, None), trusting(publisher), None)) == b"hello"
    assert not (cache_folder() / "tarballs").exists()


def test_many_at_once(online, publisher, source):
    agentpack.push(publisher.release(NOTE), source)

    def fetch(_):
        return note_in(online.open_verified(online.resolve(source, None), trusting(publisher), None))

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(fetch, range(16))) == {b"hello"}
    assert not list((cache_folder() / "staging").iterdir())


def test_several_processes_share_the_cache(online, publisher, source):
    agentpack.push(publisher.release(NOTE), source)
    command = opening_apart(online.resolve(source, None), publisher)
    processes = [subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0].split()[0] for process in processes] == ["b'hello'"] * 3


def pin_of(publisher, source, **plugin):
    project = publisher.project(dependencies={"plugins": [{"name": "crm", "source": source, **plugin}]})
    return Pin(**agentpack.build(project).record["dependencies"]["plugins"][0])


def test_an_oci_plugin_needs_its_pin_and_no_trusted_signature(online, publisher, stranger, source):
    agentpack.push(stranger.release(NOTE), source)
    pin = pin_of(publisher, source, version="^1")
    agentpack.push(stranger.release({"note.txt": "newer"}, version="1.1.0"), source)
    policy = trusting(publisher)._replace(application="com.example.parent")
    assert note_in(online.open_plugin(pin, policy, None)) == b"hello"
    with refused("release-revoked"):
        note_in(online.open_plugin(pin, trusting(revoked={"releases": [pin.digest]}), None))
    with refused("policy-refused"):
        note_in(online.open_plugin(pin, trusting(ceilings={"deny": ["request"]}), None))


def test_local_plugins_and_those_that_cannot_be_held(online, cached):
    digest, revision = f"sha256:{'a' * 64}", "b" * 40
    for inside in ("./plugins/crm", "plugins/crm", "file:./crm"):
        assert online.open_plugin(Pin("crm", inside, digest=digest), Policy(), None) is None
    pins = [Pin("crm", source, digest=digest) for source in ("../crm", "./a/../../crm", "/crm", "npm:crm", "crm.git")]
    pins += [Pin("crm", cached.source), Pin("crm", "ssh://127.0.0.1/crm", revision="main", digest=digest)]
    pins += [
        Pin("crm", source, revision=revision, digest=digest)
        for source in ("file:///crm", "git://127.0.0.1/crm", "ext::true.git", "ssh://-V/crm", "../crm.git")
    ]
    for pin in pins:
        with pytest.raises(agentpack.CheckFailed, match="cannot be installed"):
            note_in(online.open_plugin(pin, Policy(), None))
    with online.open_intact(cached) as parent, refused("plugin-unresolved"):
        online.open_plugin(Pin("crm", "crm", digest=digest), Policy(), None, parent.contents.tree)


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A repository that git reaches by its ssh transport, through a stand-in that runs the command here."""
    ssh = tmp_path / "stand-in"
    ssh.write_text('#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("GIT_SSH", str(ssh))
    monkeypatch.setenv("GIT_SSH_VARIANT", "ssh")
    files = {".claude-plugin/plugin.json": {"name": "crm"}, "skills/greet/SKILL.md": SKILL, "hooks/hooks.json": HOOKS}
    return write_files(tmp_path / "upstream", NOTE | files | {"run.sh": "echo hi\n"})


def test_a_git_plugin_is_its_pinned_revision(online, offline, publisher, upstream):
    (upstream / "run.sh").chmod(0o755)
    (upstream / "alias.txt").symlink_to("note.txt")
    commit_all(upstream)
    git(upstream, "update-index", "--add", "--cacheinfo", f"160000,{'c' * 40},vendored")
    git(upstream, "commit", "-q", "-m", "Add a submodule")
    git(upstream, "tag", "v1.2.0")
    pin = pin_of(publisher, f"ssh://127.0.0.1{upstream}", version="^1")
    commit_all(write_files(upstream, {"note.txt": "newer"}))
    with refused("not-cached"):
        note_in(offline.open_plugin(pin, Policy(), None))
    with refused("plugin-digest-mismatch"):
        note_in(online.open_plugin(pin._replace(revision=git(upstream, "rev-parse", "HEAD").strip()), Policy(), None))
    with online.open_plugin(pin, Policy(), None) as first, offline.open_plugin(pin, Policy(), None) as second:
        assert first.digest == second.digest
        assert first.contents.tree.read("alias.txt") == b"hello"
        assert first.contents.lock.files["run.sh"].executable
        application = first.contents.record.facts.application
        assert (application.id, application.version) == ("git.crm", "1.2.0")
    with refused("policy-refused"):
        note_in(online.open_plugin(pin, trusting(ceilings={"deny": ["hook"]}), None))
    (entry,) = (cache_folder() / "commits").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"hello", b"jello"))
    with refused("not-cached"):
        note_in(offline.open_plugin(pin, Policy(), None))
    assert note_in(online.open_plugin(pin, Policy(), None)) == b"hello"


def test_a_git_plugin_keeps_its_own_manifest_and_pins(online, publisher, upstream):
    write_project(upstream, NOTE, "3.0.0", dependencies={"plugins": [{"name": "greet", "source": "./skills/greet"}]})
    built = agentpack.build(upstream, output_dir=upstream.parent / "dist")
    commit_all(upstream)
    with online.open_plugin(pin_of(publisher, f"ssh://127.0.0.1{upstream}"), Policy(), None) as release:
        assert release.contents.record.facts.application.version == "3.0.0"
        assert release.contents.record.to_json()["dependencies"] == built.record["dependencies"]


def test_a_git_plugin_with_hidden_text_is_refused(online, publisher, upstream):
    commit_all(write_files(upstream, {"skills/greet/SKILL.md": SKILL + "Be kind.\U000e0072\U000e006d\n"}))
    with refused("hidden-text"):
        note_in(online.open_plugin(pin_of(publisher, f"ssh://127.0.0.1{upstream}"), Policy(), None))


def test_a_git_plugin_cannot_link_outside(online, publisher, upstream, tmp_path):
    (upstream / "agentapp.json").symlink_to(tmp_path / "outside")
    commit_all(upstream)
    with pytest.raises(agentpack.CheckFailed, match="link"):
        note_in(online.open_plugin(pin_of(publisher, f"ssh://127.0.0.1{upstream}"), Policy(), None))
    assert not (tmp_path / "outside").exists()
