"""Output that cannot be written is exit 3, and a stream that is not needed may be closed."""

import os
import subprocess

import pytest

from tests.support.processes import command

BROKEN = [
    "&-",
    pytest.param("/dev/full", marks=pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Linux only")),
]


def redirected(redirection, *arguments):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    result = subprocess.run([*shell, *command(*arguments)], capture_output=True, text=True, timeout=120)
    assert "Traceback" not in result.stderr
    assert "Exception ignored" not in result.stderr
    return result


@pytest.mark.parametrize("target", BROKEN)
def test_a_broken_standard_output(publisher, target):
    bundle = publisher.release()
    for arguments in (["inspect", bundle], ["inspect", bundle, "--json"], ["--help"]):
        result = redirected(f">{target}", *arguments)
        assert (result.returncode, "error[disk-error]" in result.stderr) == (3, True)
    assert redirected(f"<&- >{target} 2>{target}", "inspect", bundle).returncode == 3


@pytest.mark.parametrize("target", BROKEN)
def test_a_broken_standard_error_matters_only_if_there_is_something_to_say(publisher, target):
    project = publisher.project({".env": ""})
    assert redirected(f"2>{target}", "build", project, "--json").returncode == 0
    result = redirected(f"2>{target}", "build", project)
    assert (result.returncode, ".tar.gz" in result.stdout) == (3, True)
    assert redirected(f"2>{target}", "nonsense", "--debug").returncode == 3


def test_a_closed_standard_input_is_empty(publisher, simulated):
    assert redirected("<&-", "inspect", publisher.release()).returncode == 0
    login = ("login", simulated.host, "--username", "ci", "--password-stdin", "--json")
    assert redirected("<&-", *login).stdout == redirected("</dev/null", *login).stdout


@pytest.mark.parametrize("arguments", [["--help"], ["build", "--help"], ["nonsense", "--json"]])
def test_a_reader_that_has_left(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(command(*arguments), stdout=writing, stderr=subprocess.PIPE, timeout=120)
    os.close(writing)
    assert (result.returncode, b"Traceback" in result.stderr, b"Exception" in result.stderr) == (3, False, False)
