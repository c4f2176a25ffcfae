"""What it costs to install plugins the size of obra/superpowers 6.2.0, beside `skills` and `apm`."""

import json
import random
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import tomlkit

from benchmarks.marketplace import commit_all
from benchmarks.measure import Cost, once, remove, typical_cost
from benchmarks.projects import Corpus, write

PEERS = Path(".bench/peers").resolve()
TOOLS = ("claude-code", "codex")

# With the manifest and the hook's two files, that makes 180 files and 1.6 MB.
_SKILLS = 14
_IN_SKILLS = (50, 350_000)
_ELSEWHERE = (127, 1_240_000)
_NO_NETWORK = "unshare --map-root-user --net"
_GIT_HOST = "https://git.example.com"
# Every other address leads to a folder that does not exist.
_GIT_SETTINGS = """
[url "{server}/"]
insteadOf = {host}/
[url "{server}/missing/"]
insteadOf = https://
insteadOf = http://
insteadOf = ssh://
insteadOf = git@
[protocol "file"]
allow = always
"""


class Run(NamedTuple):
    """A command for an empty git repository and an empty home folder, which also makes every cache cold."""

    command: str
    # How many skills Claude Code and Codex must each have afterwards.
    skills: int = _SKILLS
    # Files that the repository starts with.
    files: Mapping[str, bytes] = {}


def write_plugins(root: Path, count: int) -> list[str]:
    """A marketplace of Claude Code plugins. Returns their names."""
    corpus = Corpus()
    names = [f"plugin-{number:02}" for number in range(count)]
    for name in names:
        _write_plugin(root / name, corpus)
    entries = [{"name": name, "source": f"./{name}"} for name in names]
    marketplace = {"name": "bench", "owner": {"name": "Example Org"}, "plugins": entries}
    write(root / ".claude-plugin/marketplace.json", json.dumps(marketplace).encode())
    return names


def _write_plugin(folder: Path, corpus: Corpus) -> None:
    chance = random.Random(folder.name)
    for index, size in enumerate(_sizes(chance, *_IN_SKILLS)):
        skill = f"{folder.name}-skill-{index % _SKILLS}"
        text = corpus.take(size).decode(errors="ignore").encode()
        if index < _SKILLS:
            header = f"---\nname: {skill}\ndescription: Does part {index} of the work.\n---\n"
            write(folder / f"skills/{skill}/SKILL.md", header.encode() + text)
        else:
            write(folder / f"skills/{skill}/notes-{index}.md", text)
    for index, size in enumerate(_sizes(chance, *_ELSEWHERE)):
        write(folder / f"docs/topic-{index // 6}/page-{index}.md", corpus.take(size))
    manifest = {"name": folder.name, "version": "1.0.0", "description": "Gets measured."}
    hook = {"type": "command", "command": 'sh "${CLAUDE_PLUGIN_ROOT}/hooks/start.sh"'}
    write(folder / ".claude-plugin/plugin.json", json.dumps(manifest).encode())
    write(folder / "hooks/hooks.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).encode())
    write(folder / "hooks/start.sh", b"echo Use the skills.\n")


def _sizes(chance: random.Random, files: int, total: int) -> list[int]:
    weights = [chance.lognormvariate(0, 1) for _ in range(files)]
    return [int(weight * total / sum(weights)) for weight in weights]


def add(source: str, key: Path) -> str:
    tools = " ".join(f"--tool {tool}" for tool in TOOLS)
    return agentpack(f"add {shlex.quote(source)} --key {shlex.quote(str(key))} {tools} --accept-authority")


def agentpack(arguments: str) -> str:
    return _clean(f"{shlex.quote(str(shutil.which('agentpack')))} {arguments}")


def skills_add(plugin: Path | str) -> str:
    return offline(_clean(f"skills add {shlex.quote(str(plugin))} --skill '*' -a claude-code codex -y"))


def apm_install(plugin: Path | str) -> str:
    return offline(_clean(f"apm install {shlex.quote(str(plugin))} --target claude,codex"))


def offline(command: str) -> str:
    return f"{_NO_NETWORK} {command}"


def _clean(command: str) -> str:
    path = shlex.quote(f"{PEERS}/node_modules/.bin:{PEERS}/venv/bin:/usr/bin:/bin")
    return f'env -i HOME="${{PWD%/*}}/home" PATH={path} LANG=C.UTF-8 DO_NOT_TRACK=1 {command} </dev/null'


def serve_from_git(plugin: Path, server: Path) -> tuple[str, str]:
    """Puts the plugin in a bare repository in `server`. Returns its address, and the git settings that lead there."""
    commit_all(plugin)
    bare = server / f"bench/{plugin.name}.git"
    once(f"git tag v1.0.0; git clone --quiet --bare --no-local . {shlex.quote(str(bare))}", plugin)
    once("git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true", bare)
    # APM drops the suffix.
    bare.with_suffix("").symlink_to(bare.name)
    return f"{_GIT_HOST}/bench/{bare.name}", _GIT_SETTINGS.format(server=server.as_uri(), host=_GIT_HOST)


def from_git(plugin: Path, server: Path) -> list[Run]:
    """Our `add`, that of `skills`, and APM's."""
    url, settings = serve_from_git(plugin, server)
    tools = " ".join(f"--tool {tool}" for tool in TOOLS)
    commands = [offline(agentpack(f"add {url} {tools} --accept-authority")), skills_add(url), apm_install(url)]
    return [Run(command, files={"../home/.gitconfig": settings.encode()}) for command in commands]


def from_lock(folder: Path, sources: Mapping[str, str], key: Path) -> Run:
    """`install` in a fresh clone of a project that has these packages."""
    packages = {name: {"source": source, "public_key": key.read_text()} for name, source in sources.items()}
    wanted = tomlkit.dumps({"install": {"tools": list(TOOLS)}, "packages": packages}).encode()
    skills = _SKILLS * len(sources)
    run_fresh(folder, Run(agentpack("install --accept-authority"), skills, {"agentpack.toml": wanted}))
    lock = (folder / "project/agentpack.lock").read_bytes()
    return Run(agentpack("install --locked"), skills, {"agentpack.toml": wanted, "agentpack.lock": lock})


def take_turns(folder: Path, runs: list[Run], rounds: int) -> list[Cost]:
    costs = [[run_fresh(folder, run) for run in runs] for _ in range(rounds)]
    return [typical_cost(own) for own in zip(*costs, strict=True)]


def run_fresh(folder: Path, run: Run) -> Cost:
    remove(folder)
    project = folder / "project"
    (folder / "home").mkdir(parents=True)
    subprocess.run(["git", "init", "--quiet", project], check=True)
    for path, content in run.files.items():
        write(project / path, content)
    subprocess.run(["sync"], check=True)
    cost = once(run.command, project)

    for_codex = list(project.glob(".agents/skills/*/SKILL.md"))
    for_claude = [*project.glob(".claude/skills/*/SKILL.md"), *project.glob(".claude/skills/*/skills/*/SKILL.md")]
    if len(for_codex) != run.skills or len(for_claude) != run.skills:
        raise SystemExit(f"{run.command} placed {len(for_codex)} and {len(for_claude)} skills, not {run.skills}")
    return cost
