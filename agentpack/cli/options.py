"""Arguments and options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path

import click

from agentpack.cli.frame import Outcome

Decorator = Callable[[Callable[..., Outcome]], Callable[..., Outcome]]

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)


def flag(name: str, help_text: str) -> Decorator:
    return click.option(name, is_flag=True, help=help_text)


def options(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, for commands that share them."""
    return lambda function: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), function)


registry_options = options(
    flag("--plain-http", "Use HTTP for a host that is not loopback."),
    click.option("--ca-file", type=EXISTING_FILE, help="Trust this CA bundle for the registry."),
)
policy_option = click.option("--policy", type=EXISTING_FILE, help="Use this trust policy instead of yours.")
trust_options = options(
    click.option("--key", "keys", multiple=True, metavar="PUB", help="Trust this public key (a file or env:NAME)."),
    policy_option,
)
identity_options = options(
    click.option(
        "--identity", metavar="PATTERN", help="In place of a key: a workflow or a person, with * for any text."
    ),
    click.option("--issuer", metavar="URL", help="The issuer that vouches for that identity."),
    click.option("--trusted-root", type=EXISTING_FILE, help="The trusted root of a private Sigstore instance."),
)
signing_key = click.option(
    "--key", required=True, metavar="KEY", help="The private key: a file, env:NAME, or a Vault, KMS or PKCS#11 URI."
)
force_option = flag("--force", "Replace a version that is published with other content.")
unevaluated_option = flag("--allow-unevaluated", "Sign although a required evaluation did not run.")
namespace_option = click.option(
    "--namespace", metavar="NAME", help="With no manifest: the id's start, such as com.example."
)
workspace_option = flag("--workspace", "Do this for every member of the workspace or marketplace in DIR.")
choice_options = options(
    click.option("--path", metavar="DIR", help="In a source: this subfolder."),
    click.option("--plugin", metavar="NAME", help="In a source: this entry of its marketplace."),
    click.option("--skill", "skills", metavar="NAME", multiple=True, help="In a source of skills: only this one."),
)
build_flags = options(
    click.option("-o", "--output", "output_dir", type=FOLDER, help="Where the tarball goes. Default: DIR/dist."),
    workspace_option,
    click.option("--id", "app_id", metavar="ID", help="With no manifest: the application id."),
    namespace_option,
    click.option("--version", metavar="VERSION", help="With no manifest: the version."),
    flag("--locked", "Fail if the project differs from app.lock.json, and leave that file alone."),
    flag("--update", "Resolve every plugin anew."),
    flag("--run-evals", "Run the evaluation suites. This runs the project's code."),
    flag("--strict", "Treat warnings as errors."),
    flag("--single-layer", "Make one OCI layer whatever the size, as Flux needs."),
)
build_options = options(click.argument("project", metavar="[DIR]", type=EXISTING_FOLDER, default="."), build_flags)
