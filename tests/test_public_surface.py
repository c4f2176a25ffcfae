"""What programs can rely on. Lines may be added to golden/public-surface.txt, but never changed or removed."""

import dataclasses
import inspect
import io
import json
import shutil
import sys
from pathlib import Path

import click

import agentpack
from agentpack.cli.main import agentpack as root
from tests.support.tools import REPOSITORY

PINNED = REPOSITORY / "tests/golden/public-surface.txt"
# Their own keys are names, paths or other formats' members.
OPAQUE = ("record", "patches", "card", "sections", "assurance", "definition", "changes.old", "changes.new")


def library():
    for name in agentpack.__all__:
        value = getattr(agentpack, name)
        yield f"python {name}"
        if inspect.isfunction(value):
            for index, parameter in enumerate(inspect.signature(value).parameters.values()):
                place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
                yield f"python {name}({parameter.replace(annotation=parameter.empty)}) {place}"
        elif dataclasses.is_dataclass(value):
            properties = [member for member, item in vars(value).items() if isinstance(item, property)]
            yield from (
                f"python {name}.{member}" for member in (*(f.name for f in dataclasses.fields(value)), *properties)
            )
        elif inspect.isclass(value):
            yield f"python {name}.exit_code = {value.exit_code}"


def flags(command=root, path="agentpack"):
    for parameter in command.params:
        names = parameter.opts if isinstance(parameter, click.Option) else [f"<{parameter.name}>"]
        yield from (
            f"{path} {name} {choice}".strip() for name in names for choice in getattr(parameter.type, "choices", [""])
        )
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(None, name), f"{path} {name}")


def keys(value, path):
    for item in value if isinstance(value, list) else [value]:
        for key in item if isinstance(item, dict) else ():
            yield f"{path}.{key}"
            yield from (
                ()
                if key in OPAQUE or f"{path.rpartition('.')[2]}.{key}" in OPAQUE
                else keys(item[key], f"{path}.{key}")
            )


def json_keys(cli, host):
    bundle, trusted = "v1/dist/com.example.inbox-assistant-1.0.0.tar.gz", "--key k.pub"
    for line in (
        *(
            "init new --template goose",
            "validate v1",
            "files v1",
            "files v1 --why AGENTS.md",
            "keygen -o k --no-password",
        ),
        *("review authority --status confirmed --owner team -C v1", "descriptor bind v1 --key k.key"),
        *("descriptor card v1 --url https://a.example", "build v1 --run-evals", f"sign {bundle} --key k.key"),
        *(f"push {bundle} oci-layout:r", "release v2 --run-evals --key k.key --to oci-layout:r", "tags oci-layout:r"),
        *("copy oci-layout:r:1.0.0 oci-layout:s", f"pull oci-layout:r {trusted}", f"verify oci-layout:r {trusted}"),
        *(
            f"unpack {bundle} out {trusted}",
            f"inspect oci-layout:r {trusted} --format html",
            f"diff out oci-layout:r {trusted} --format html",
        ),
        *("trust add k k.pub", "trust list", "trust revoke k", "trust remove k", "completion zsh"),
        "public-key k.key",
        *(f"login {host} -u ci --password-stdin", f"logout {host}"),
    ):
        words = line.split()
        result = cli.ok(*words).json
        result["findings"] = []
        yield from keys(result, "json " + " ".join(words[: 2 if words[0] in ("trust", "descriptor") else 1]))
    Path("agentpack.toml").write_text('[workspace]\nmembers = ["new"]\n')
    for line in ("validate", "build", "release --key k.key --to oci-layout:w", "diff oci-layout:w . --format html"):
        result = cli.ok(*line.split(), "--workspace").json
        for holder in (result, *result["releases"]):
            holder["findings"] = []
        yield from keys(result, f"json {line.split()[0]} --workspace")
    yield from keys(json.loads(cli("build", "--json", expect=1).out), "json failure")


def test_the_public_surface_is_as_pinned(cli, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(REPOSITORY / "examples/inbox-assistant", tmp_path / "work", symlinks=True))
    monkeypatch.setattr(sys, "stdin", io.StringIO("password"))
    (tmp_path / "work/v1/.env").touch()
    surface = {*library(), *flags(), *json_keys(cli, simulated.host)}
    pinned = set(PINNED.read_text().splitlines())
    assert pinned - surface == set(), "programs rely on these"
    assert surface - pinned == set(), "if these are meant to be public for good, add them to the list"
