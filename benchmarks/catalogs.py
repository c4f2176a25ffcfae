"""`catalog publish` and `search`, with 500 and with 5,000 packages."""

import json
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Cost, once, side_by_side
from benchmarks.projects import write
from tests.support.distribution import distribution

_SIZES = (500, 5_000)
_SEARCH_ROUNDS = 5
_FOUND = "package-0042"


def measure(work: Path) -> Iterator[tuple[str, str, float, float]]:
    agentpack = f"AGENTPACK_HOME={shlex.quote(str(work / 'home'))} agentpack"
    _write_plugin(work / "plugin")
    release = f"{agentpack} release plugin --namespace com.example --key bench.key -o out"
    once(f"{agentpack} keygen --no-password -o bench; {release} --to oci-layout:layout", work)
    names = [f"package-{number:04}" for number in range(max(_SIZES))]
    for name in names:
        (work / name).symlink_to("layout")

    with distribution(work / "registry") as registry:

        def publish(sources: list[str]) -> Cost:
            write(work / "catalog.toml", f"packages = {json.dumps(sources)}\n".encode())
            return once(f"{agentpack} catalog publish catalog.toml --to {registry.host}/catalog --key bench.key", work)

        published = []
        for size in _SIZES:
            published.append(publish([f"oci-layout:{name}" for name in names[:size]]))
            print(f"  publish {size:,} from layouts: {published[-1].seconds:.1f} s, {published[-1].megabytes:.0f} MB")
            followed = once(f"{agentpack} trust follow {registry.host}/catalog --key bench.pub", work)
            search = f"{agentpack} search {_FOUND}"
            commands = [f"{search} --offline | grep {_FOUND}", f"{search} | grep {_FOUND}"]
            offline, online = side_by_side(commands, work, _SEARCH_ROUNDS)
            everything = once(f"{agentpack} search --offline --json", work)
            print(f"  first fetch: {followed.seconds:.2f} s; every package as JSON: {everything.seconds:.2f} s")
            yield f"search {size:,}, offline: seconds", f"{offline.cpu_seconds:.2f} s of CPU", offline.seconds, 1.0
            yield f"search {size:,}, unchanged: seconds", f"{online.cpu_seconds:.2f} s of CPU", online.seconds, 1.0
        smaller, larger = (cost.user_seconds for cost in published)
        yield "catalog publish: 5,000 / 500", f"{larger:.1f} / {smaller:.1f} s of user CPU", larger / smaller, 12

        once(f"{release} --to {registry.host}/plugin", work)
        repositories = registry.folder / "data/docker/registry/v2/repositories"
        for name in names[: min(_SIZES)]:
            shutil.copytree(repositories / "plugin", repositories / name)
        remote = publish([f"{registry.host}/{name}" for name in names[: min(_SIZES)]])
        print(f"  publish {min(_SIZES)} from a registry: {remote.seconds:.1f} s, {remote.cpu_seconds:.1f} s of CPU")


def _write_plugin(folder: Path) -> None:
    """Three skills, a hook and a server."""
    description = "Plans a change, reviews it against the team's conventions, and files what is left in the tracker."
    documents = {
        ".claude-plugin/plugin.json": {"name": "plugin", "version": "1.0.0", "description": description},
        "hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "git status --short"}]}]}},
        ".mcp.json": {"mcpServers": {"tracker": {"type": "http", "url": "https://tracker.example.com/mcp"}}},
    }
    for path, document in documents.items():
        write(folder / path, json.dumps(document).encode())
    for name in ("plan", "review", "file"):
        write(folder / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nGo.\n".encode())
