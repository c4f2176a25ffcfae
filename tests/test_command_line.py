"""Exit codes, --json, progress and completion."""

import json
import os
import pty
import subprocess
import sys

import pytest

import agentpack
from agentpack.cli import main
from tests.support.processes import command, run_apart
from tests.support.publisher import large_files
from tests.support.tools import run_tool


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ((), 2),
        (("nonsense",), 2),
        (("build", "--nonsense"), 2),
        (("trust",), 2),
        (("verify", "gone.tar.gz"), 2),
        (("build",), 1),
        (("tags", "oci-layout:gone"), 3),
    ],
)
def test_a_failure_is_one_json_object_or_plain_words(cli, tmp_path, monkeypatch, arguments, code):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments, "--json", expect=code)
    assert (result.json["ok"], result.err) == (False, "")
    assert list(result.json["findings"][0]) == ["severity", "code", "message", "path", "line", "hint"]
    assert "Traceback" not in cli(*arguments, expect=code).err
    assert "Traceback" in cli(*arguments, "--debug", expect=code).err


def test_a_traceback_shows_no_token(cli, tmp_path):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    shown = cli("build", tmp_path / token, "--debug", expect=2).err
    assert ("Traceback" in shown, token in shown) == (True, False)


def test_a_bug_shows_no_traceback_and_no_values(publisher, monkeypatch, capsys):
    monkeypatch.setattr("agentpack.builder.pipeline.examine", lambda _: {}["hunter2"])
    assert main.main(["build", str(publisher.project())]) == 1
    shown = capsys.readouterr().err
    assert ("internal-error" in shown, "hunter2" in shown) == (True, False)


def test_the_library_prints_nothing_and_reports_progress(publisher, capsys):
    seen = {}
    agentpack.build(
        publisher.project(large_files()), progress=lambda stage, done, total: seen.update({stage: (done, total)})
    )
    assert seen["Packing"][0] == seen["Packing"][1] > 18 << 20
    assert capsys.readouterr() == ("", "")


def test_progress_bars_appear_on_a_terminal_only(publisher):
    project, prelude = publisher.project(), "from agentpack.cli import progress; progress._QUIET_SECONDS = 0"
    assert run_apart("build", project, prelude=prelude).stderr == b""
    ours, theirs = pty.openpty()
    result = subprocess.run(
        command("build", project, "--json", prelude=prelude),
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    assert json.loads(result.stdout)["ok"]
    assert b"Packing" in os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)


def test_completion_in_bash():
    script = 'eval "$(agentpack completion bash)"; COMP_WORDS=(agentpack trust re); COMP_CWORD=2; '
    script += "_agentpack_completion agentpack; echo ${COMPREPLY[@]}"
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    assert run_tool("bash", "-c", script, env=os.environ | {"PATH": path}).stdout.split() == [
        "refresh",
        "remove",
        "revoke",
    ]


def test_every_command_loads_without_the_extras():
    hidden = "sys.modules.update(dict.fromkeys(['sigstore', 'tuf', 'boto3', 'azure', 'google', 'pkcs11']))"
    result = run_apart("--help", prelude=hidden)
    assert (result.returncode, result.stderr) == (0, b"")
