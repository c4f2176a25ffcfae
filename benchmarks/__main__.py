"""Prints each figure beside its target, and exits 1 if one is missed. Name parts to run only those."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import catalogs, installing, projects, upgrades
from benchmarks.installing import Run
from benchmarks.latency import measure as pushes_beside_oras
from benchmarks.marketplace import commit_all, write_marketplace
from benchmarks.measure import Cost, megabytes_together, once, remove, side_by_side
from benchmarks.projects import MB
from tests.support.distribution import distribution

WORK = Path(".bench/work").resolve()
BUNDLE = "out/com.example.bench-1.0.0.tar.gz"
BUILD = "agentpack build project -o out"
HASH_ALL = "find {} -type f -print0 | xargs -0 openssl dgst -sha256 > sums"
SCRIPT = (
    f"{HASH_ALL.format('project')}; tar --sort=name -cf - project | pigz -6 > peer.tgz; openssl dgst -sha256 peer.tgz"
)
_GATE_ROUNDS = 3
_GIT_ROUNDS = 11
MCPB = "mcpb pack project peer.mcpb"
OUTPUTS = ("out", "peer.tgz", "peer.mcpb", "project/app.lock.json")

# What is measured, how it came about, the figure, and the most that it may be.
Row = tuple[str, str, float, float]


def race(name: str, rounds: int) -> tuple[Cost, Cost, Cost, Row]:
    script, mcpb, ours = side_by_side([SCRIPT, MCPB, BUILD], WORK, rounds, OUTPUTS)
    sizes = [(WORK / path).stat().st_size for path in (BUNDLE, "peer.tgz")]
    print(f"  {name}: agentpack {ours.seconds:.2f} s, script {script.seconds:.2f} s, mcpb {mcpb.seconds:.2f} s")
    return (
        ours,
        script,
        mcpb,
        (f"{name}: size / script", "{:.2f} / {:.2f} MB".format(*(s / MB for s in sizes)), sizes[0] / sizes[1], 1.10),
    )


def ratio(label: str, ours: Cost, theirs: Cost, target: float) -> Row:
    return label, f"{ours.seconds:.2f} / {theirs.seconds:.2f} s", ours.seconds / theirs.seconds, target


def growth(label: str, larger: Cost, smaller: Cost, target: float) -> Row:
    detail = f"{larger.user_seconds:.2f} / {smaller.user_seconds:.2f} s of user CPU"
    return label, detail, larger.user_seconds / smaller.user_seconds, target


def memory(label: str, cost: Cost, target: float = 200) -> Row:
    return f"{label}: peak MB", f"in {cost.seconds:.1f} s", cost.megabytes, target


def sign() -> None:
    once(f"agentpack keygen --no-password -o bench; agentpack sign {BUNDLE} --key bench.key", WORK)


def typical() -> Iterator[Row]:
    projects.text_project(WORK / "project", 400, 7 * MB)
    ours, _, mcpb, size = race("typical", 11)
    yield from (ratio("typical: build / mcpb", ours, mcpb, 0.65), size)


def many() -> Iterator[Row]:
    projects.text_project(WORK / "project", 20_000, 80 * MB)
    ours, script, _, size = race("many", 11)
    yield from (ratio("many: build / script", ours, script, 1.15), size)
    remove(WORK / "project")
    projects.text_project(WORK / "project", 2_000, 8 * MB)
    yield growth("20,000 files / 2,000 files", ours, side_by_side([BUILD], WORK, 5, OUTPUTS)[0], 12)


def scale() -> Iterator[Row]:
    sizes = {"smaller": 20_000, "larger": 200_000}
    for name, files in sizes.items():
        projects.small_files_project(WORK / name, files)

    def compare(label: str) -> Iterator[Row]:
        builds = [f"agentpack build {name} -o out/{name}" for name in sizes]
        outputs = ["out", *(f"{name}/app.lock.json" for name in sizes)]
        smaller, larger = side_by_side(builds, WORK, 3, outputs)
        yield growth(f"{label}: 200,000 / 20,000", larger, smaller, 12)
        yield memory(label, larger, 250)
        for output in outputs:
            remove(WORK / output)

    yield from compare("scale")
    for name in sizes:
        commit_all(WORK / name)
    yield from compare("scale, in git")
    for name in sizes:
        remove(WORK / name / "agentapp.json")
    yield from compare("scale, in git, derived")
    for name in sizes:
        remove(WORK / name / ".git")
    yield from compare("scale, derived")


def heavy() -> Iterator[Row]:
    projects.heavy_project(WORK / "project", 400 * MB)
    ours, script, _, size = race("heavy", 3)
    yield from (ratio("heavy: build / script", ours, script, 0.35), size, memory("heavy: build", ours))
    sign()
    untar = f"mkdir untarred; tar xzf {BUNDLE} -C untarred; {HASH_ALL.format('untarred')}"
    verify, peer = side_by_side([f"agentpack verify {BUNDLE} --key bench.pub", untar], WORK, 5, ["untarred"])
    yield from (ratio("heavy: verify / tar and hash", verify, peer, 1.0), memory("heavy: verify", verify))
    remove(WORK / "project")
    projects.heavy_project(WORK / "project", 4000 * MB, reuse_text=True)
    yield growth("4,000 MB / 400 MB", side_by_side([BUILD], WORK, 3, OUTPUTS)[0], ours, 12)


def huge() -> Iterator[Row]:
    projects.one_file_project(WORK / "project", 9 << 30)
    yield memory("one 9 GiB file: build", once(BUILD, WORK))
    remove(WORK / "project")
    sign()
    yield memory("one 9 GiB file: unpack", once(f"agentpack unpack {BUNDLE} unpacked --key bench.pub", WORK))


def transfer() -> Iterator[Row]:
    projects.one_file_project(WORK / "project", 2 << 30)
    once(BUILD, WORK)
    sign()
    with distribution(WORK / "registry") as registry:
        yield memory("2 GiB: push", once(f"agentpack push {BUNDLE} {registry.host}/bench", WORK))
        yield memory("2 GiB: pull", once(f"agentpack pull {registry.host}/bench:1.0.0 -o pulled --key bench.pub", WORK))


def latency() -> Iterator[Row]:
    return pushes_beside_oras(WORK)


def workspace() -> Iterator[Row]:
    members = 180
    write_marketplace(WORK / "market", members, 6_000, 70 * MB)
    build = "agentpack build --workspace market"
    loop = f"for member in market/plugins/*; do {SCRIPT.replace('project', '$member')}; done"
    script, built = side_by_side([loop, build], WORK, 5, ["market/dist"])
    yield with_cpu("workspace: build / script", built, script, 1.0)
    yield "workspace: build, peak MB", "all processes", megabytes_together(build, WORK), 300

    once("agentpack keygen --no-password -o bench", WORK)
    with distribution(WORK / "registry") as registry:
        release = f"agentpack release --workspace market --key bench.key --to {registry.host}/bench"
        started = time.perf_counter()
        peak = megabytes_together(release, WORK)
        yield "workspace: first release, peak MB", f"in {time.perf_counter() - started:.1f} s", peak, 300
        first_writes = registry.writes()
        if first_writes < members:
            raise SystemExit("the registry's log does not show the first release")
        built, again = side_by_side([build, release], WORK, 9, ["market/dist"])
        yield with_cpu("workspace: second release / build", again, built, 2.0)
        yield "workspace: second release, peak MB", "all processes", megabytes_together(release, WORK), 300
        yield "workspace: second release, writes", f"{first_writes} at first", registry.writes() - first_writes, 0


def install() -> Iterator[Row]:
    names = installing.write_plugins(WORK / "market", 50)
    plugin, key, place = WORK / "market" / names[0], WORK / "bench.pub", WORK / "place"
    once("agentpack keygen --no-password -o bench", WORK)
    with distribution(WORK / "registry") as registry:
        sources = {name: f"{registry.host}/bench/{name}" for name in names}
        release = "agentpack release --namespace com.example --key bench.key -o out"
        once(f"{release} --workspace market --to {registry.host}/bench", WORK)
        once(f"{release} market/{plugin.name} --to oci-layout:{plugin.name}", WORK)

        from_layout = Run(installing.offline(installing.add(f"oci-layout:{WORK / plugin.name}", key)))
        # The two are close, and the machine's speed varies more than they differ.
        local, skills = installing.take_turns(place, [from_layout, Run(installing.skills_add(plugin))], 41)
        yield with_cpu("add / skills add", local, skills, 1.3)

        runs = [from_layout, Run(installing.add(sources[plugin.name], key)), Run(installing.apm_install(plugin))]
        local, remote, apm = installing.take_turns(place, runs, 7)
        print(f"  add from a loopback registry: {remote.seconds:.2f} s, {remote.cpu_seconds:.2f} s of CPU")
        yield with_cpu("add / apm install", local, apm, 0.2)

        clones = [installing.from_lock(place, chosen, key) for chosen in ({plugin.name: sources[plugin.name]}, sources)]
        one, fifty = installing.take_turns(place, clones, 7)
        yield growth("install: 50 packages / 1", fifty, one, 10)

        before = registry.requests()
        if not before:
            raise SystemExit("the registry's log shows no request")
        first = once(installing.agentpack("install"), place / "project")
        (idle,) = side_by_side([installing.agentpack("install")], place / "project", 7)
        yield "install: nothing to do, seconds", f"50 packages; {first.seconds:.2f} s the first time", idle.seconds, 1.0
        yield "install: nothing to do, requests", "50 packages", registry.requests() - before, 0


def git() -> Iterator[Row]:
    (name,) = installing.write_plugins(WORK / "market", 1)
    runs = installing.from_git(WORK / "market" / name, WORK / "server")
    ours, skills, apm = installing.take_turns(WORK / "place", runs, _GIT_ROUNDS)
    yield with_cpu("git: add / skills add", ours, skills, 1.3)
    yield with_cpu("git: add / apm install", ours, apm, 0.3)


def catalog() -> Iterator[Row]:
    return catalogs.measure(WORK)


def with_cpu(label: str, ours: Cost, theirs: Cost, target: float) -> Row:
    _, detail, figure, _ = ratio(label, ours, theirs, target)
    return label, f"{detail}, {ours.cpu_seconds:.2f} / {theirs.cpu_seconds:.2f} s of CPU", figure, target


def growth_of_each(label: str, larger: upgrades.Costs, smaller: upgrades.Costs, target: float) -> Iterator[Row]:
    for command, cost in larger.items():
        yield growth(f"{command}: {label}", cost, smaller[command], target)


def tenfold(what: str, write: upgrades.Writer, count: int) -> Iterator[Row]:
    smaller, larger = upgrades.measure(WORK / what, [(write, count), (write, 10 * count)], _GATE_ROUNDS)
    yield from growth_of_each(f"{10 * count:,} / {count:,} {what}", larger, smaller, 12)


def gate_files() -> Iterator[Row]:
    yield from tenfold("files", upgrades.files, 20_000)


def gate_grants() -> Iterator[Row]:
    for write in (upgrades.hooks, upgrades.servers, upgrades.hosts):
        yield from tenfold(write.__name__, write, 500)


def gate_prompts() -> Iterator[Row]:
    prompts = [(upgrades.repetitive_prompts, 10), (upgrades.varied_prompts, 10)]
    repetitive, varied = upgrades.measure(WORK / "prompts", prompts, _GATE_ROUNDS)
    yield from growth_of_each("repetitive / varied prompts", repetitive, varied, 2)


PARTS: dict[str, Callable[[], Iterator[Row]]] = {
    part.__name__: part
    for part in (
        typical,
        many,
        scale,
        heavy,
        huge,
        transfer,
        latency,
        workspace,
        install,
        git,
        catalog,
        gate_files,
        gate_grants,
        gate_prompts,
    )
}


def main(names: list[str]) -> int:
    missed = 0
    for name in names or PARTS:
        remove(WORK)
        WORK.mkdir(parents=True)
        for label, detail, figure, target in PARTS[name]():
            missed += figure > target
            print(
                f"{label:40} {figure:8.3f}  at most {target:<5} {'MISSED' if figure > target else 'met':7} {detail}",
                flush=True,
            )
    remove(WORK)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
