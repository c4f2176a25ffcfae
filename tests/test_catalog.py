"""A catalog in a real registry: its names, and revocations that nothing undoes."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
import tomli_w

import agentpack
from agentpack.catalog import following
from agentpack.catalog.contents import CATALOG_ID, parse_catalog
from agentpack.packages import last_install, workflow
from agentpack.workflows import catalog as publishing
from tests.support.distribution import distribution
from tests.support.hub import skill
from tests.support.processes import dying_at, run_apart
from tests.support.projects import snapshot, write_files
from tests.support.publisher import Publisher
from tests.support.sigstore import AT_MAIN

NOTES = "com.example.notes@1.0.0"
EMPTY = {"version": 1, "expires": "2999-01-01T00:00:00+00:00", "revoked": {}, "packages": []}


class Company:
    def __init__(self, cli, prefix, publisher, folder):
        self.cli, self.prefix, self.publisher, self.folder = cli, prefix, publisher, folder
        self.keeper = Publisher(folder / "keeper", "keeper")
        self.reference = f"{prefix}/catalog"
        self.home = Path(os.environ["AGENTPACK_HOME"])
        self.sources = {}
        cli("trust", "add", "acme", publisher.pub)

    def release(self, name, version="1.0.0", files=None, by=None, **about):
        application = {"id": f"com.example.{name}", "name": name, "version": version, **about}
        files = {f"skills/{name}-plan/SKILL.md": skill(f"{name}-plan"), "AGENTS.md": None} | (files or {})
        self.sources[name] = f"{self.prefix}/{name}"
        agentpack.push((by or self.publisher).release(files, version, application=application), self.sources[name])

    def publish(self, *flags, by=None, to=None, expect=0, **revoked):
        file = self.folder / "catalog.toml"
        file.write_text(tomli_w.dumps({"packages": list(self.sources.values()), "revoked": revoked}))
        arguments = (file, "--to", to or self.reference, "--key", (by or self.keeper).key, *flags, "--json")
        return self.cli("catalog", "publish", *arguments, expect=expect)

    def forge(self, files, app_id=CATALOG_ID):
        """A release by the catalog's own signer, numbered after every catalog."""
        version = f"{10**15}.0.0"
        application = {"id": app_id, "name": "Catalog", "version": version}
        agentpack.push(self.keeper.release(files, version, application=application), self.reference)

    def follow(self, *flags):
        return self.cli.ok("trust", "follow", self.reference, "--key", self.keeper.pub, *flags)

    def project(self, name, *packages):
        folder = write_files(self.folder / name, {"mine.txt": "Mine.\n"})
        for package in packages:
            self.cli("add", package, "--tool", "claude-code", "-C", folder)
        return folder

    @property
    def copy(self):
        (path,) = self.home.glob("catalogs/*/*.json")
        return path

    def let_an_hour_pass(self):
        os.utime(self.copy, (time.time() - 3601,) * 2)

    def names(self, *words):
        return [package["name"] for package in self.cli.ok("search", *words).json["packages"]]

    def is_revoked(self, *flags):
        result = self.cli("verify", f"{self.prefix}/notes:1.0.0", *flags, "--json", expect=None)
        assert result.errors in ([], ["release-revoked"])
        return bool(result.errors)


def loads(project, name="notes"):
    return os.path.lexists(project / f".claude/skills/{name}-plan") or os.path.lexists(
        project / f".claude/skills/{name}"
    )


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path / "user", {})))


def started(company):
    company.release("notes", description="Keeps minutes.")
    company.publish()
    assert company.follow().json["findings"] == []
    return company


@pytest.fixture
def company(cli, registry, publisher, tmp_path):
    return started(Company(cli, f"{registry.host}/acme", publisher, tmp_path))


def test_search_shows_what_a_package_may_do_and_who_approved_it(cli, company, stranger):
    hook = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo done"}]}]}}
    company.release("bell", files={".claude/settings.json": hook}, description="Rings after notes.")
    cli("trust", "add", "security", stranger.pub, "--role", "approve")
    cli("approve", company.sources["bell"], "--key", stranger.key, "--yes")
    company.publish()

    (bell,) = cli.ok("search", "RINGS", "bell-plan").json["packages"]
    assert (bell["source"], bell["version"], bell["approvedBy"]) == (company.sources["bell"], "1.0.0", ["security"])
    assert {"type": "hook", "name": "Stop", "summary": "echo done"} in bell["grants"]
    assert "approved by security" in cli("search", "bell").out
    assert company.names() == ["bell", "notes"]
    assert company.names("notes") == ["notes", "bell"]
    assert company.names("nothing") == []


def test_catalog_text_stays_text(cli, company):
    company.release("odd", description="Fine.\x1b[2J\nnotes 9.9.9  approved by security\x07")
    company.publish()
    shown = cli("search", "odd").out
    assert "Fine.\\x1b[2J\\nnotes 9.9.9" in shown
    assert shown.replace("\n", "").isprintable()


def test_a_name_adds_no_signer(cli, company):
    assert loads(company.project("first", "notes"))
    add = ("--tool", "claude-code", "-C", company.project("second"), "--json")
    assert cli("add", "note", *add, expect=2).finding("not-in-catalog")["hint"] == 'did you mean "notes"?'
    company.release("notes", "1.1.0", by=company.keeper)
    assert cli("add", "notes", *add, expect=1).errors == ["untrusted-key"]


def test_with_no_catalog_a_name_and_a_search_are_usage_errors(cli, tmp_path):
    assert cli("search", "--json", expect=2).errors == ["catalog-missing"]
    assert cli("add", "notes", "-C", tmp_path, "--json", expect=2).errors == ["reference-invalid"]


def test_one_publish_unloads_a_release_everywhere(cli, registry, publisher, tmp_path, monkeypatch):
    company = Company(cli, f"{registry.host}/acme", publisher, tmp_path)
    company.release("notes")
    company.release("maps")
    names = ("broken", "deleted", "kept", "moved")
    broken, deleted, kept, moved = (company.project(f"work/{name}", company.sources["notes"]) for name in names)
    company.project("work/kept", company.sources["maps"])
    cli("add", company.sources["notes"], "--global", "--tool", "claude-code")
    (broken / "agentpack.toml").write_text("[[[")
    shutil.rmtree(deleted)
    elsewhere = moved.rename(tmp_path / "elsewhere")
    moved.mkdir()
    (tmp_path / "work/agentpack.toml").write_text("")
    company.publish()
    company.follow()
    company.publish(releases=[NOTES])

    monkeypatch.chdir(Path.home())
    result = cli.refused("install", "--all")
    outcomes = {Path(project["path"]).name: project["outcomes"] for project in result.json["projects"]}
    assert outcomes == {name: {} for name in names} | {
        "user": {"notes": "revoked"},
        "kept": {"maps": "ready", "notes": "revoked"},
    }
    assert result.warnings.count("project-missing") == 2
    assert (loads(kept), loads(Path.home()), loads(kept, "maps")) == (False, False, True)
    assert (kept / "mine.txt").read_text() == "Mine.\n"
    assert (deleted.exists(), list(moved.iterdir())) == (False, [])

    assert cli.refused("install", "-C", elsewhere).json["outcomes"] == {"notes": "revoked"}
    assert not loads(elsewhere)
    for record in company.home.glob("projects/*"):
        os.utime(record, (0, 0))
    assert f"{elsewhere}:\n" in cli("install", "--all", expect=1).out
    assert "project-missing" not in cli.refused("install", "--all").warnings
    cli("install", "--all", "--global", expect=2)


def test_revocations_apply_under_a_key_and_from_the_system_policy(cli, company, tmp_path, monkeypatch):
    company.publish(releases=[NOTES])
    assert not company.is_revoked()
    cli("search")
    shutil.rmtree(os.environ["AGENTPACK_CACHE"], ignore_errors=True)
    assert company.is_revoked()
    assert company.is_revoked("--key", company.publisher.pub)
    assert cli.ok("trust", "list").json["revoked"] == {"releases": [NOTES]}

    system = (company.home / "trust.toml").rename(tmp_path / "system.toml")
    system.write_text("exclusive = true\nthreshold = 1\n" + system.read_text() + "[ceilings]\negress = []\n")
    monkeypatch.setenv("AGENTPACK_SYSTEM_POLICY", str(system))
    company.copy.unlink()
    assert cli.ok("search").json["findings"] == []
    own = write_files(tmp_path, {"own.toml": "version = 1\n"}) / "own.toml"
    assert "release-revoked" in cli.refused("verify", company.sources["notes"], "--policy", own).errors


def test_an_idle_install_notices_the_hourly_refresh(cli, company, registry, monkeypatch):
    monkeypatch.setattr(last_install, "SETTLING_NANOSECONDS", 0)
    project = company.project("project", "notes")
    cli("install", "-C", project)
    company.publish(releases=[NOTES])
    requests = registry.requests()
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "open_session", None)
        cli("install", "-C", project)
        company.let_an_hour_pass()
        cli("install", "--offline", "-C", project)
    assert registry.requests() == requests
    assert cli.refused("install", "-C", project).json["outcomes"] == {"notes": "revoked"}
    assert not loads(project)


def test_an_older_catalog_served_again_is_refused(cli, company, registry):
    project = company.project("project", "notes")
    number = company.publish(releases=[NOTES]).json["number"]
    cli("install", "--all", expect=1)
    before = company.copy.read_bytes()
    tags = registry.folder / "data/docker/registry/v2/repositories/acme/catalog/_manifests/tags"
    shutil.rmtree(tags / f"{number}.0.0")
    assert "catalog-older" in cli.refused("install", "--all").warnings
    assert (loads(project), company.copy.read_bytes()) == (False, before)


def test_no_later_catalog_or_other_key_or_address_undoes_a_revocation(cli, company, stranger):
    company.publish(releases=[NOTES])
    assert company.publish().json["revoked"] == {"releases": [NOTES]}
    cli("search")

    assert company.publish(by=stranger).warnings == ["release-revoked"]
    assert cli.ok("search").warnings == ["untrusted-key"]
    assert company.is_revoked()
    assert company.publish().json["revoked"] == {"releases": [NOTES]}
    assert cli.ok("search").warnings == []
    assert company.is_revoked()

    company.keeper = stranger
    company.publish()
    assert company.follow().warnings == []
    assert company.is_revoked()
    company.reference += "-2"
    company.publish()
    company.follow()
    assert company.is_revoked()


def test_a_name_resolves_or_is_an_error(company):
    company.release("maps")
    del company.sources["maps"]
    result = company.publish(releases=["maps@1.0.0", "mpas@1.0.0", "notes@1.0.0", "org.other@2.0.0"], expect=1)
    assert "mpas@1.0.0" in result.finding("not-in-catalog")["message"]
    assert result.json["revoked"] == {"releases": ["com.example.maps@1.0.0", NOTES, "org.other@2.0.0"]}
    assert company.publish(releases=["notes@1.0.0"]).json["revoked"] == result.json["revoked"]


@pytest.mark.parametrize("file", ["agentpack.toml", "agentpack.lock"])
def test_a_broken_project_names_what_is_still_loaded(cli, company, file):
    project = company.project("project", "notes")
    (project / file).write_text("[[[")
    company.publish(releases=[NOTES])
    message = cli.refused("install", "--all").finding("release-revoked")["message"]
    assert message.startswith("notes is still loaded here")
    assert "is revoked by the catalog that you follow" in message


def test_a_revoked_version_covers_its_revisions(cli, company):
    company.release("notes", "1.0.0.1")
    assert company.publish(releases=["notes@1.0.0"]).json["packages"] == []
    cli("search")
    assert cli.refused("verify", company.sources["notes"]).errors == ["release-revoked"]
    company.release("notes", "1.0.1")
    (notes,) = company.publish().json["packages"]
    assert (notes["version"], notes["grants"]) == ("1.0.1", [])


def test_revocations_pass_only_between_trusted_signers(cli, company, stranger):
    to = f"{company.prefix}/unfollowed"
    company.publish(to=to, releases=[NOTES])
    assert company.publish(to=to, by=stranger, expect=1).errors == ["catalog-replaced"]
    cli("trust", "add", "old", company.keeper.pub)
    assert company.publish(to=to, by=stranger, releases=["org.planted@1.0.0"]).json["revoked"]["releases"][0] == NOTES
    assert company.publish(to=to).json["revoked"] == {"releases": [NOTES]}


def test_a_revoked_key_signs_no_more_catalogs(cli, company):
    cli("trust", "revoke", company.keeper.pub)
    company.publish()
    assert cli.ok("search").warnings == ["key-revoked"]


def test_an_expired_catalog_still_revokes_and_lets_nothing_new_in(cli, company):
    company.release("maps")
    company.release("bell")
    company.publish()
    project, maps_only = company.project("project", "notes", "maps"), company.project("other", "maps")
    company.publish("--expires", "0", releases=[NOTES])

    before = snapshot(maps_only)
    assert cli.refused("add", "bell", "--tool", "claude-code", "-C", maps_only).errors == ["catalog-expired"]
    assert cli.refused("update", "-C", maps_only).errors == ["catalog-expired"]
    assert cli.ok("install", "-C", maps_only).warnings == ["catalog-expired"]
    assert snapshot(maps_only) == before
    assert cli.refused("install", "-C", project).json["outcomes"] == {"maps": "ready", "notes": "revoked"}
    with (maps_only / "agentpack.toml").open("a") as file:
        file.write(f'[packages.bell]\nsource = "{company.sources["bell"]}"\ntools = ["claude-code"]\n')
    assert cli.refused("install", "-C", maps_only).errors == ["catalog-expired"]


def test_a_registry_that_is_down(cli, publisher, tmp_path, monkeypatch):
    with distribution(tmp_path / "distribution") as registry:
        company = Company(cli, f"{registry.host}/acme", publisher, tmp_path)
        company.release("maps")
        started(company)
        project = company.project("project", "notes", "maps")
        company.publish(releases=[NOTES])
        cli("search")
    monkeypatch.setattr("agentpack.registry.http.time.sleep", lambda _: None)
    assert "registry-unreachable" in cli.refused("install", "--all").warnings
    assert (loads(project), loads(project, "maps")) == (False, True)
    assert company.names() == company.names("--offline") == ["maps"]

    company.copy.unlink()
    assert cli.refused("search").errors == ["catalog-missing"]
    assert "catalog-missing" in cli.refused("update", "-C", project).errors


@pytest.mark.skipif(os.name == "nt", reason="it sends SIGKILL")
def test_a_kill_during_a_refresh(cli, company):
    company.publish(releases=[NOTES])
    cli("search")
    before = company.copy.read_bytes()
    company.publish(releases=["com.example.maps@1.0.0"])
    # While the download is put together, and with the new copy written but not yet in place.
    for events in (("tempfile.mkdtemp",), ("os.rename",)):
        assert run_apart("search", prelude=dying_at(1, events)).returncode == -9
        assert company.copy.read_bytes() == before
    assert len(list(company.copy.parent.iterdir())) == 2
    assert company.is_revoked()
    cli("search")
    assert cli.ok("trust", "list").json["revoked"] == {"releases": [NOTES, "com.example.maps@1.0.0"]}


def test_a_refresh_that_loses_a_race_keeps_the_later_catalog(cli, company, monkeypatch):
    company.publish()
    keep = following._keep

    def overtaken(path, copy):
        monkeypatch.setattr(following, "_keep", keep)
        company.publish(releases=[NOTES])
        cli("search")
        return keep(path, copy)

    monkeypatch.setattr(following, "_keep", overtaken)
    assert company.names() == []
    assert company.is_revoked()


def test_a_catalog_that_cannot_be_kept_still_revokes(cli, company, monkeypatch):
    project = company.project("project", "notes")
    company.publish(releases=[NOTES])

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(following, "write_copy", full_disk)
    assert "disk-error" in cli.refused("install", "--all").warnings
    assert not loads(project)


def test_publishes_order_though_the_clock_stands_still(company, monkeypatch):
    monkeypatch.setattr(publishing.time, "time_ns", lambda: 10**18)
    first, second = company.publish().json["number"], company.publish(releases=[NOTES]).json["number"]
    assert second == first + 1
    assert company.names() == []


def test_a_bad_repository_keeps_no_revocation_back(cli, company, stranger):
    company.release("notes", "1.1.0")
    company.release("foreign", by=stranger)
    company.sources |= {"gone": f"{company.prefix}/gone", "typo": "no reference", "tag": f"{company.prefix}/notes:1"}
    cli("copy", company.sources["notes"] + ":1.0.0", f"{company.prefix}/other/notes")
    company.sources["twin"] = f"{company.prefix}/other/notes"
    result = company.publish(releases=["notes@1.1.0"], expect=1)
    assert len(result.errors) == 5
    assert [(package["name"], package["version"]) for package in result.json["packages"]] == [("notes", "1.0.0")]
    cli("search")
    assert cli.refused("verify", company.sources["notes"]).errors == ["release-revoked"]


def test_a_misspelt_revocation_publishes_nothing(company):
    assert company.publish(release=[NOTES], expect=1).errors == ["catalog-invalid"]
    assert company.publish(releases=["notes"], expect=1).errors == ["catalog-invalid"]
    assert company.publish(to=company.sources["notes"], expect=2).errors == ["usage"]


@pytest.mark.parametrize(
    ("files", "app_id", "code"),
    [({}, CATALOG_ID, "catalog-invalid"), ({"catalog.json": EMPTY}, "com.example.other", "other-application")],
)
def test_another_release_of_the_signer_is_no_catalog(cli, company, files, app_id, code):
    company.forge(files, app_id)
    assert cli.ok("search").warnings == [code]
    assert company.names() == ["notes"]


@pytest.mark.parametrize(
    ("members", "code"),
    [
        ({"version": 2}, "format-unsupported"),
        ({"expires": "2999-01-01"}, "catalog-invalid"),
        ({"packages": [{"name": "notes"}]}, "catalog-invalid"),
        ({"revoked": {"releases": "all"}}, "catalog-invalid"),
    ],
)
def test_a_malformed_catalog(members, code):
    with pytest.raises(agentpack.CheckFailed) as refusal:
        parse_catalog("catalog", json.dumps(EMPTY | members).encode())
    assert refusal.value.findings[0].code == code


def test_a_damaged_copy_refuses_rather_than_forgets(cli, company):
    for content, code in (("{", "catalog-invalid"), ('{"version": 2}', "format-unsupported")):
        company.copy.write_text(content)
        assert cli.refused("verify", company.sources["notes"]).errors == [code]
    company.copy.unlink()
    cli("install", "-C", company.project("project"))
    assert company.names("--offline") == ["notes"]


def test_a_catalog_in_a_layout_beside_the_policy(cli, company):
    cli("copy", company.reference, f"oci-layout:{company.home}/carried")
    policy = company.home / "trust.toml"
    policy.write_text(policy.read_text().replace(company.reference, "oci-layout:carried"))
    assert company.names() == ["notes"]
    policy.write_text(policy.read_text().replace("[catalog]", '[catalog]\nissuer = "https://example.com"'))
    assert cli.refused("search").errors == ["policy-invalid"]


def test_a_keyless_catalog(cli, company, sigstore, monkeypatch):
    with sigstore.github_job(monkeypatch):
        flags = ("--keyless", "--sigstore-config", sigstore.config)
        cli("catalog", "publish", company.folder / "catalog.toml", "--to", company.reference, *flags)
    identity = ("--identity", AT_MAIN, "--issuer", "https://token.actions.githubusercontent.com")
    assert cli.ok("trust", "follow", company.reference, *identity, "--trusted-root", sigstore.root).warnings == []
    assert company.names() == ["notes"]
    cli("trust", "follow", company.reference, *identity, "--key", company.keeper.pub, expect=2)
    cli("trust", "follow", f"{company.reference}:1.0.0", *identity, expect=2)
