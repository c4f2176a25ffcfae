"""Runs tests with Python for Windows under Wine. Arguments replace the list of tests, and go to pytest."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from tests.portability.git_relay import relaying_git

REPOSITORY = Path(__file__).resolve().parents[2]
HOME = REPOSITORY / ".windows"
PYTHON, PACKAGES, PREFIX = HOME / "python", HOME / "packages", HOME / "prefix"
TESTS = REPOSITORY / "tests/portability/windows-tests.txt"

# Newer builds of these need a part of Windows that Wine 8 lacks.
_HELD_BACK = {"cryptography": "42.0.5", "bcrypt": "4.1.2", "rpds-py": "0.18.0"}
# pip reads markers for the system that it runs on, so it would leave out colorama.
_FOR_TESTS = ("colorama", "hypothesis", "markdown-it-py", "psutil", "pytest", "pytest-xdist")
_OFFLINE = "--offline"


def main(arguments: list[str]) -> int:
    if arguments[:1] == [_OFFLINE]:
        return _run_tests(arguments[1:])
    for program in ("wine", "micromamba", "unshare", "ip", "git"):
        if shutil.which(program) is None:
            sys.exit(f"{program} is not installed; docs/platforms.md says what `make windows` needs")
    _install_python()
    _install_packages()
    # Wine gets a network of its own, with nothing on it but loopback.
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.portability.windows", _OFFLINE]
    return subprocess.run([*command, *arguments], cwd=REPOSITORY).returncode


def _install_python() -> None:
    if (PYTHON / "python.exe").exists():
        return
    shutil.rmtree(PYTHON, ignore_errors=True)
    HOME.mkdir(exist_ok=True)
    source = ("--platform", "win-64", "--override-channels", "--channel", "conda-forge")
    command = ["micromamba", "create", "--yes", "--always-copy", "--prefix", PYTHON, *source, "python=3.12"]
    subprocess.run(command, env=os.environ | {"CONDA_OVERRIDE_WIN": "10"}, stdout=subprocess.DEVNULL, check=True)


def _install_packages() -> None:
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [text for text in declared if Requirement(text).name not in _HELD_BACK]
    wanted += [*_FOR_TESTS, *(f"{name}=={version}" for name, version in _HELD_BACK.items())]
    installed = PACKAGES / "installed.txt"
    if installed.exists() and installed.read_text().splitlines() == wanted:
        return
    shutil.rmtree(PACKAGES, ignore_errors=True)
    target = ("--target", PACKAGES, "--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:")
    quietly = ("--quiet", "--quiet", "--disable-pip-version-check", "--no-warn-conflicts", "--no-compile")
    subprocess.run([sys.executable, "-m", "pip", "install", *quietly, *target, *wanted], check=True)
    installed.write_text("\n".join(wanted))


def _run_tests(arguments: list[str]) -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # It only has to be found: wine/git_client.py takes over from there.
    (HOME / "bin").mkdir(exist_ok=True)
    (HOME / "bin/git.exe").touch()
    environment = _wine_environment()
    if not (PREFIX / "system.reg").exists():
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=environment, capture_output=True, check=True)
    listed = [line for line in TESTS.read_text().splitlines() if line and not line.startswith("#")]
    pytest = ["-m", "pytest", "-q", "-n", "2", "-p", "no:cacheprovider", "-m", "not slow", *(arguments or listed)]
    with tempfile.TemporaryDirectory() as scratch, relaying_git(PREFIX) as port:
        built = Path(scratch)
        subprocess.run([sys.executable, "-m", "tests.support.reference_builds", built], check=True)
        environment |= {"RELAY_PORT": str(port), "BUILT_ON_LINUX": _in_wine(built)}
        try:
            return _run_through_pipes(["wine", PYTHON / "python.exe", *pytest], environment)
        finally:
            subprocess.run(["wineserver", "--kill"], env=environment)


def _run_through_pipes(command: list, environment: dict[str, str]) -> int:
    """Under Wine, Python cannot start with a Linux file as its output."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, **streams) as process:
        while data := process.stdout.read1():
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    return process.returncode


def _wine_environment() -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(HOME),
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(PREFIX),
        "WINEDEBUG": "-all",
        # No Mono, no Gecko, no entries in the desktop's menu, and no debugger that waits after a crash.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        "WINEPATH": _in_wine(HOME / "bin", PYTHON, PYTHON / "Library/bin"),
        "PYTHONPATH": _in_wine(REPOSITORY, REPOSITORY / "tests/portability/wine", PACKAGES),
    }


def _in_wine(*paths: Path) -> str:
    return ";".join("Z:" + str(path).replace("/", "\\") for path in paths)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
