"""Checks that agentpack installs from wheels alone on each system. Arguments name extras to check with it."""

import json
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())["project"]
PYTHONS = ("3.11", "3.12", "3.13")


class System(NamedTuple):
    name: str
    sys_platform: str
    machine: str
    # The wheel tags that it accepts. pip adds the older ones only for macOS.
    tags: tuple[str, ...]

    def markers(self, python: str) -> dict[str, str]:
        return {
            "os_name": "nt" if self.sys_platform == "win32" else "posix",
            "sys_platform": self.sys_platform,
            "platform_system": {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}[self.sys_platform],
            "platform_machine": self.machine,
            "python_version": python,
            "python_full_version": f"{python}.0",
            "implementation_version": f"{python}.0",
        }


def _glibc(machine: str) -> System:
    tags = (f"manylinux2014_{machine}", *(f"manylinux_2_{minor}_{machine}" for minor in range(5, 29)))
    return System(f"Linux, glibc 2.28, {machine}", "linux", machine, tags)


def _musl(machine: str) -> System:
    tags = (f"musllinux_1_2_{machine}", f"musllinux_1_1_{machine}")
    return System(f"Linux, musl 1.2, {machine}", "linux", machine, tags)


SYSTEMS = (
    *map(_glibc, ("x86_64", "aarch64")),
    *map(_musl, ("x86_64", "aarch64")),
    System("macOS 13, x86_64", "darwin", "x86_64", ("macosx_13_0_x86_64",)),
    System("macOS 13, arm64", "darwin", "arm64", ("macosx_13_0_arm64",)),
    System("Windows, x86_64", "win32", "AMD64", ("win_amd64",)),
)


class Unresolved(Exception):
    """The argument is what pip said."""


def resolve(declared: list[str], system: System, python: str) -> dict[str, str]:
    """Each package's version.

    pip reads markers for the system that it runs on, whatever `--platform` says. So it is asked again with whatever
    the other system's markers add, until they add nothing. What only this system needs makes the check stricter.
    """
    markers = system.markers(python)
    wanted = {_without_marker(need) for need in map(Requirement, declared) if _applies(need, markers, set())}
    while True:
        chosen = _ask_pip(wanted, system, python)
        versions = {canonicalize_name(each["name"]): each["version"] for each in chosen}
        needs = _needs_of(chosen, wanted, markers)
        unmet = {_without_marker(need) for need in needs if not _is_met(need, versions)}
        if not unmet:
            return versions
        wanted |= unmet


def _needs_of(chosen: list[dict], wanted: set[str], markers: dict[str, str]) -> list[Requirement]:
    stated = {canonicalize_name(each["name"]): each.get("requires_dist", []) for each in chosen}
    needs = list(map(Requirement, wanted))
    for need in needs:  # It grows on the way.
        for further in map(Requirement, stated.get(canonicalize_name(need.name), [])):
            if _applies(further, markers, need.extras) and further not in needs:
                needs.append(further)
    return needs


def _applies(need: Requirement, markers: dict[str, str], extras: set[str]) -> bool:
    return need.marker is None or any(need.marker.evaluate(markers | {"extra": extra}) for extra in ("", *extras))


def _is_met(need: Requirement, versions: dict[str, str]) -> bool:
    version = versions.get(canonicalize_name(need.name))
    return version is not None and need.specifier.contains(version, prereleases=True)


def _without_marker(need: Requirement) -> str:
    return str(need).partition(";")[0].strip()


def _ask_pip(wanted: set[str], system: System, python: str) -> list[dict]:
    target = [*(f"--platform={tag}" for tag in system.tags), f"--python-version={python}", "--only-binary=:all:"]
    report = ("--dry-run", "--ignore-installed", "--quiet", "--disable-pip-version-check", "--report=-")
    with tempfile.TemporaryDirectory() as unused:
        command = [sys.executable, "-m", "pip", "install", *report, f"--target={unused}", *target, *sorted(wanted)]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        errors = [line for line in result.stderr.splitlines() if line.startswith("ERROR")]
        raise Unresolved(" ".join(errors)[-300:] or result.stderr)
    return [each["metadata"] for each in json.loads(result.stdout)["install"]]


def main(extras: list[str]) -> int:
    declared = [*PROJECT["dependencies"], *(need for name in extras for need in PROJECT["optional-dependencies"][name])]

    def check(target: tuple[System, str]) -> bool:
        system, python = target
        try:
            versions = resolve(declared, system, python)
        except Unresolved as failure:
            print(f"FAILED {system.name}, Python {python}: {failure}", flush=True)
            return False
        print(f"ok     {system.name}, Python {python}: {len(versions)} wheels", flush=True)
        return True

    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(check, [(system, python) for system in SYSTEMS for python in PYTHONS]))
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
