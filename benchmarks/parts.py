"""The share of all parts that each agent tool gets, beside APM: `python -m benchmarks.parts CHECKOUT...`.

A checkout is a Claude Code plugin, or a marketplace whose local plugins are taken. `make bench` installs APM.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.installing import PEERS, serve_from_git
from benchmarks.marked_plugins import KINDS, PLACES, Part, mark_parts, parts_reaching
from benchmarks.projects import write

# APM has no target for Goose, which reads the folders of Codex and Claude Code.
_APM_TARGETS = "claude,codex,gemini,opencode,copilot"

# Installs a plugin for all tools, into new projects below a scratch folder. Returns those, and why parts were left out.
Installer = Callable[[Path, Path], tuple[list[Path], list[str]]]


def with_agentpack(plugin: Path, scratch: Path) -> tuple[list[Path], list[str]]:
    tools = [f"--tool={tool}" for tool in PLACES]
    program = str(shutil.which("agentpack"))
    added = run_in(scratch / "all", program, "add", str(plugin), *tools, "--accept-authority", "--json")
    if added.returncode:
        return [], [f"add failed for {plugin.name}"]
    return [scratch / "all"], list(_reasons(json.loads(added.stdout)))


def _reasons(report: dict) -> Iterator[str]:
    for package in report["packages"]:
        for placed in package["placements"]:
            gaps = [part for part in placed["parts"] if not part["placed"] and part["kind"] in KINDS]
            yield from (f"{placed['tool']}, {part['kind']}: {part['reason']}" for part in gaps)


def with_apm(plugin: Path, scratch: Path) -> tuple[list[Path], list[str]]:
    # From a local folder, APM places no MCP server.
    url, settings = serve_from_git(plugin, scratch / "server")

    def install(name: str, targets: str) -> bool:
        write(scratch / f"{name}-home/.gitconfig", settings.encode())
        command = ["apm", "install", url, "--target", targets, "--trust-transitive-mcp"]
        return run_in(scratch / name, *command).returncode == 0

    if install("all", f"{_APM_TARGETS},cursor"):
        return [scratch / "all"], []
    # It refuses hooks for Claude Code and Cursor together.
    attempts = {"others": _APM_TARGETS, "cursor": "cursor"}
    failures = [
        f"{plugin.name} failed for {targets}" for name, targets in attempts.items() if not install(name, targets)
    ]
    return [scratch / name for name in ("all", *attempts)], failures


INSTALLERS: dict[str, Installer] = {"agentpack": with_agentpack, "apm": with_apm}


def run_in(project: Path, *command: str) -> subprocess.CompletedProcess:
    """In a git repository, with a home folder of its own and no network."""
    home = project.with_name(f"{project.name}-home")
    home.mkdir(parents=True, exist_ok=True)
    subprocess.run(["git", "init", "--quiet", project], check=True)
    environment = {"HOME": str(home), "PATH": f"{PEERS}/venv/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
    offline = ["unshare", "--map-root-user", "--net", *command]
    return subprocess.run(
        offline, cwd=project, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def plugins_in(checkout: Path) -> dict[str, Path]:
    marketplace = checkout / ".claude-plugin/marketplace.json"
    if not marketplace.exists():
        return {checkout.name: checkout}
    entries = json.loads(marketplace.read_bytes())["plugins"]
    return {entry["name"]: checkout / entry["source"] for entry in entries if isinstance(entry["source"], str)}


def measure(checkout: Path, install: Installer) -> None:
    everything: list[Part] = []
    reached: Counter[tuple[str, str]] = Counter()
    reasons: Counter[str] = Counter()
    for name, source in plugins_in(checkout).items():
        with tempfile.TemporaryDirectory(prefix="agentpack-parts-") as scratch:
            plugin = Path(scratch, "source", name)
            shutil.copytree(source, plugin, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            parts = mark_parts(plugin)
            if not parts:
                continue
            everything += parts
            projects, gaps = install(plugin, Path(scratch))
            reasons.update(gaps)
            for tool in PLACES:
                found = {part for project in projects for part in parts_reaching(tool, project, parts)}
                reached.update((tool, part.kind) for part in found)
    _print_table(Counter(part.kind for part in everything), reached)
    for reason, count in sorted(reasons.items()):
        print(f"{count:4} {reason}")


def _print_table(totals: Counter[str], reached: Counter[tuple[str, str]]) -> None:
    row = "{:12}" + "{:>9}" * (len(KINDS) + 2)
    print(row.format("", *KINDS, "all", "share"))
    print(row.format("in plugins", *(totals[kind] for kind in KINDS), totals.total(), ""))
    for tool in PLACES:
        counts = [reached[tool, kind] for kind in KINDS]
        print(row.format(tool, *counts, sum(counts), f"{sum(counts) / totals.total():.0%}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--only", choices=INSTALLERS)
    arguments = parser.parse_args()
    for checkout in arguments.checkouts:
        for name in [arguments.only] if arguments.only else INSTALLERS:
            print(f"\n{checkout.name}, with {name}", flush=True)
            measure(checkout, INSTALLERS[name])


if __name__ == "__main__":
    main()
