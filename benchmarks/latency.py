"""Pushes beside `oras`, through a relay on loopback that adds 50 ms to every round trip.

`oras` is handed the same record, layers and signature as ready-made files. Every run writes to new repositories.
"""

import asyncio
import json
import random
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentpack.bundle.oci import CONFIG_TYPE
from agentpack.trust.envelope import BUNDLE_TYPE
from benchmarks import projects
from benchmarks.marketplace import write_marketplace
from benchmarks.measure import Cost, once, side_by_side
from tests.support.distribution import distribution
from tests.support.tools import require_tool

Row = tuple[str, str, float, float]

_ROUND_TRIP = 0.05
_ROUNDS = 3
_MEMBERS = 48
_ORAS_AT_ONCE = 12
_RELEASE = "agentpack release --key bench.key --namespace com.example"


def measure(work: Path) -> Iterator[Row]:
    once("agentpack keygen --no-password -o bench", work)
    with distribution(work / "registry") as registry, _delayed(registry.host) as host:
        # With few layers, starting Python and checking the bundle outweigh the link, so these have no target.
        for label, detail, _, _ in _many_layers(work, host, 20):
            print(f"  {label}: {detail}")
        yield from _many_layers(work, host, 100)
        yield from _workspace(work, host)


def _many_layers(work: Path, host: str, files: int) -> Iterator[Row]:
    name, chance = f"layers-{files}", random.Random(files)
    projects.start(work / name)
    for index in range(files):
        projects.write(work / name / f"knowledge/{index}.bin", chance.randbytes(1 << 20))
    once(f"agentpack release {name} --key bench.key -o {name}-out --to oci-layout:{name}-layout", work)
    layers = _write_oras_scripts(work / f"{name}-layout")
    # The shell's process id makes each run's repository a new one.
    push = f"agentpack push {name}-out/*.tar.gz {host}/ours-$$"
    scripts = [f"sh {name}-layout/{script} {host}/oras-$$" for script in ("signed.sh", "unsigned.sh")]
    ours, signed, unsigned = side_by_side([push, *scripts], work, _ROUNDS)
    yield _ratio(f"{layers} layers: push / oras push, attach", ours, signed)
    yield _ratio(f"{layers} layers: push / oras push alone", ours, unsigned)


def _workspace(work: Path, host: str) -> Iterator[Row]:
    write_marketplace(work / "market", _MEMBERS, 30 * _MEMBERS, 300_000 * _MEMBERS)
    once(f"{_RELEASE} --workspace market --to oci-layout:members", work)
    for layout in (work / "members").iterdir():
        _write_oras_scripts(layout)
    release = f"{_RELEASE} --workspace market --to {host}/ours-$$"
    in_turn = f"for name in $(ls members); do sh members/$name/unsigned.sh {host}/oras-$$/$name; done"
    # `release` also builds and signs. Here the other side builds too, and gets its signatures for nothing.
    at_once = (
        "agentpack build --workspace market --namespace com.example -o built; "
        f"ls members | xargs -P {_ORAS_AT_ONCE} -I NAME sh members/NAME/signed.sh {host}/oras-$$/NAME"
    )
    ours, looped, parallel = side_by_side([release, in_turn, at_once], work, _ROUNDS, ["market/dist", "built"])
    yield _ratio(f"{_MEMBERS} members: release / oras push loop", ours, looped)
    # The other side does less work here, and both are bound by the processor, so this has no target.
    label, detail, _, _ = _ratio(f"{_MEMBERS} members: release / {_ORAS_AT_ONCE} oras at once", ours, parallel)
    print(f"  {label}: {detail}")


def _ratio(label: str, ours: Cost, theirs: Cost) -> Row:
    detail = f"{ours.seconds:.2f} / {theirs.seconds:.2f} s, {ours.cpu_seconds:.2f} / {theirs.cpu_seconds:.2f} s of CPU"
    return label, detail, ours.seconds / theirs.seconds, 1.0


def _write_oras_scripts(layout: Path) -> int:
    """Each pushes the layout's release to the repository in its argument. Returns the number of layers."""
    blobs = layout / "blobs/sha256"
    entries = json.loads((layout / "index.json").read_bytes())["manifests"]
    manifests = [json.loads((blobs / entry["digest"].removeprefix("sha256:")).read_bytes()) for entry in entries]
    (release,) = [manifest for manifest in manifests if manifest["config"]["mediaType"] == CONFIG_TYPE]
    (signature,) = [manifest for manifest in manifests if "subject" in manifest]

    def files(*descriptors: dict[str, str]) -> str:
        return " ".join(f"{each['digest'].removeprefix('sha256:')}:{each['mediaType']}" for each in descriptors)

    oras = require_tool("oras")
    push = f"{oras} push --plain-http $1:1.0.0 --config {files(release['config'])} {files(*release['layers'])}"
    attach = f"{oras} attach --plain-http $1:1.0.0 --artifact-type {BUNDLE_TYPE} {files(*signature['layers'])}"
    (layout / "unsigned.sh").write_text(f"set -e; cd {blobs}; {push}\n")
    (layout / "signed.sh").write_text(f"set -e; cd {blobs}; {push}; {attach}\n")
    return len(release["layers"])


@contextmanager
def _delayed(target: str) -> Iterator[str]:
    """Yields the relay's `host:port`. It limits no bandwidth, and a new connection costs one more round trip."""
    address, _, port = target.rpartition(":")

    async def relay(client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(_ROUND_TRIP)
        server_reader, server_writer = await asyncio.open_connection(address, int(port))
        await asyncio.gather(_pass_on(client_reader, server_writer), _pass_on(server_reader, client_writer))

    async def serve() -> None:
        server = await asyncio.start_server(relay, sock=listener, backlog=1024, limit=1 << 20)
        await asyncio.to_thread(finished.wait)
        # The last connections are still closing.
        await asyncio.sleep(4 * _ROUND_TRIP)
        server.close()

    listener, finished = socket.create_server(("127.0.0.1", 0), backlog=1024), threading.Event()
    # Connections inherit this, so that the relay adds no delay of its own.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    try:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
    finally:
        finished.set()
        thread.join()


async def _pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        while chunk := await reader.read(1 << 20):
            loop.call_later(_ROUND_TRIP / 2, writer.write, chunk)
    await asyncio.sleep(_ROUND_TRIP)
    writer.close()
