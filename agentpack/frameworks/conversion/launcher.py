"""A shell script that starts an MCP server, for what a tool's own settings cannot say."""

import shlex
from dataclasses import replace

from agentpack.frameworks.servers import Launch
from agentpack.frameworks.variables import PackageData, PackageRoot, Piece, Text, Variable

_DATA_HOME = '"${XDG_DATA_HOME:-$HOME/.local/share}"/agentpack/plugin-data'


def launcher_script(launch: Launch, package: str, way_to_root: str) -> str:
    """`way_to_root` leads from the script's folder to the package's. No variable's value is ever read as code."""
    lines = [
        "#!/bin/sh",
        "# agentpack wrote this file. It starts an MCP server.",
        f'agentpack_root=$(CDPATH= cd -- "$(dirname -- "$0")"/{shlex.quote(way_to_root)} && pwd) || exit',
    ]
    if any(isinstance(piece, PackageData) for text in launch.texts for piece in text):
        lines += [f"agentpack_data={_DATA_HOME}/{shlex.quote(package)}", 'mkdir -p -- "$agentpack_data" || exit']
    # The words and the values are all worked out before any variable or the folder changes.
    lines.append(f"set -- {' '.join(map(_word, launch.words))}")
    if launch.env:
        lines.append(f"export {' '.join(_word((f'{name}=', *value)) for name, value in launch.env.items())}")
    if launch.folder is not None:
        lines.append(f'cd -- "$agentpack_root"/{shlex.quote(launch.folder)} || exit')
    return "\n".join([*lines, 'exec "$@"', ""])


def through_launcher(launch: Launch) -> Launch:
    """What is left for the tool: to start a script, which stands as the package's root, and pass variables on."""
    used = [piece for text in launch.texts for piece in text if isinstance(piece, Variable)]
    needed = {variable.name for variable in used if variable.default is None}
    optional = frozenset(variable.name for variable in used) - needed
    env: dict[str, Text] = {name: (Variable(name, "" if name in optional else None),) for name, _ in used}
    return replace(launch, words=[("sh",), (PackageRoot(),)], env=env, folder=None, optional=optional)


def _word(text: Text) -> str:
    return "".join(map(_piece, text)) or "''"


def _piece(piece: Piece) -> str:
    if isinstance(piece, str):
        return shlex.quote(piece)
    if not isinstance(piece, Variable):
        return '"$agentpack_root"' if isinstance(piece, PackageRoot) else '"$agentpack_data"'
    if not piece.default:
        return f'"${{{piece.name}}}"'
    return f'"${{{piece.name}:-$(printf %s {shlex.quote(piece.default)})}}"'
