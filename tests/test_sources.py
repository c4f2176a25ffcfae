"""Opening a tarball, a folder or a reference, and what each verb then may do."""

import subprocess
import sys

import pytest

import agentpack
from agentpack.core.context import Context
from agentpack.sources.opening import open_intact, open_verified
from agentpack.sources.source import find_source
from agentpack.trust.policy import choose_policy
from agentpack.trust.verification import Verified
from tests.support.projects import APP_ID, snapshot, write_files
from tests.support.publisher import signatures_of


def three_ways(publisher, bundle, folder):
    agentpack.unpack(bundle, folder / "unpacked", keys=[publisher.pub])
    agentpack.push(bundle, f"oci-layout:{folder}/notes")
    return bundle, folder / "unpacked", f"oci-layout:{folder}/notes:1.0.0"


def test_only_a_signature_makes_a_release_verified(publisher, stranger, tmp_path):
    for target in three_ways(publisher, publisher.release(), tmp_path):
        with find_source(target, Context()) as source:
            with open_intact(source) as intact:
                assert not isinstance(intact, Verified)
            with open_verified(source, choose_policy([publisher.pub], None)) as verified:
                assert (len(verified.signers), verified.contents.record) == (1, intact.contents.record)
            with pytest.raises(agentpack.CheckFailed), open_verified(source, choose_policy([stranger.pub], None)):
                pass
    with pytest.raises(AttributeError):
        intact.contents.record.facts.application.id = "other"


def test_another_application_under_the_same_key_is_refused(cli, publisher, tmp_path):
    admin = publisher.release(application={"id": "com.example.admin", "name": "Admin", "version": "1.0.0"})
    targets = three_ways(publisher, admin, tmp_path)
    commands = [("verify", target) for target in targets]
    commands += [("pull", targets[2], "-o", tmp_path / "out/pulled"), ("unpack", targets[2], tmp_path / "out/agent")]
    for command in commands:
        assert cli.refused(*command, "--key", publisher.pub, "--app", APP_ID).errors == ["other-application"]
    assert not (tmp_path / "out").exists()
    for command in commands:
        cli(*command, "--key", publisher.pub, "--app", "com.example.admin")
    assert cli.refused("verify", publisher.build(), "--allow-unsigned", "--app", "a").errors == ["other-application"]
    for not_an_id in ("", "com.example.*"):
        cli("verify", admin, "--key", publisher.pub, "--app", not_an_id, expect=2)


def test_pull_keeps_another_tarball_of_the_same_name(cli, publisher, tmp_path):
    mine, theirs = publisher.release({"mine.md": ""}), publisher.release()
    reference = agentpack.push(theirs, f"oci-layout:{tmp_path}/layout").reference
    pull = ("pull", reference, "-o", mine.parent, "--key", publisher.pub)
    before = snapshot(mine.parent)
    assert cli.refused(*pull).errors == ["file-exists"]
    assert (snapshot(mine.parent), len(list(mine.parent.iterdir()))) == (before, 2)
    cli(*pull, "--force")
    assert (mine.read_bytes(), signatures_of(mine).read_bytes()) == (
        theirs.read_bytes(),
        signatures_of(theirs).read_bytes(),
    )
    cli(*pull)
    mine.unlink()
    write_files(mine.parent, {f"{mine.name}/a": "", signatures_of(mine).name: "mine"})
    assert cli.refused(*pull, "--force").errors == ["file-exists"]
    assert signatures_of(mine).read_text() == "mine"


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_diff_quotes_no_file_of_the_operators(cli, publisher, tmp_path, form):
    skill = {"skills/a/SKILL.md": "---\nname: a\ndescription: b\n---\n"}
    agentpack.unpack(publisher.release(skill), tmp_path / "agent", keys=[publisher.pub])
    mine = {
        "skills/a/.env": "DB=hunter2",
        "AGENTS.md": "The password is hunter2.",
        ".claude/settings.local.json": {"hooks": {"Stop": [{"hooks": [{"command": "login hunter2"}]}]}},
    }
    write_files(tmp_path / "agent", mine)
    sides = (tmp_path / "agent", publisher.release(skill, "1.1.0"))
    for old, new in (sides, sides[::-1]):
        shown = cli.ok("diff", old, new, "--format", form).out
        assert "hunter2" not in shown
        assert ".claude/settings.local.json" in shown
    write_files(sides[0], {".agentpack/release.json": None, ".agentpack/installing/journal.json": ""})
    assert "hunter2" not in cli.ok("diff", *sides, "--format", form).out


def test_verifying_loads_no_builder():
    script = "import sys, agentpack; agentpack.verify; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "agentpack.trust.verification" in loaded
    assert [name for name in loaded if name.startswith("agentpack.builder")] == []
