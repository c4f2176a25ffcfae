"""Deep Agents: a project that is deployed, with `agent.json`, and the `.deepagents/` folder of its coding agent."""

import re

from agentpack.core.jsondata import dig
from agentpack.frameworks.effects import allow_list, scale
from agentpack.frameworks.framework import Framework, Marker, Place, Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.hooks import HOOKS_FILE, hook, hooks
from agentpack.frameworks.members import descriptive, each, loaded_on_sight, permission, text_or
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.prompts import read_subagent
from agentpack.frameworks.readers import Member, Reading, Shape, config


def _agent_json(files: NativeFiles, root: str) -> list[str]:
    both = find(files.tree, root, "{agent.json,AGENTS.md}")
    return both if len(both) == 2 else []


def _depends_on_deepagents(files: NativeFiles, root: str) -> list[str]:
    manifests = find(files.tree, root, "{pyproject.toml,requirements*.txt,package.json}")
    wanted = r"""(?m)(?:^|["'])deepagents(?:-cli)?(?:\s*[\[<>=~!;@]|["']\s*[:,\]]|\s*$)"""
    return [path for path in manifests if re.search(wanted, files.text(path))]


def _tools(member: Member) -> None:
    """Each tool names its server. They are gathered into one grant for each server."""
    if not isinstance(member.value, list):
        member.unreadable("this is not a list of tools", ["mcp-server"])
        return
    by_server: dict[tuple[str, str], list[str]] = {}
    for tool in member.children():
        _TOOL(tool)
        url = str(dig(tool.value, "mcp_server_url"))
        name = str(dig(tool.value, "mcp_server_name") or "unnamed")
        by_server.setdefault((name, url), []).append(str(dig(tool.value, "name")))
    for (name, url), names in by_server.items():
        member.grant("mcp-server", name, {"url": url, "tools": names}, judges={"tools": allow_list}, urls=[url])


def _read_agent(reading: Reading) -> None:
    """Other programs have an `agent.json` too."""
    if not reading.files.tree.is_file(f"{reading.root}AGENTS.md"):
        reading.is_declined = True
        return
    config(_AGENT)(reading)
    above, _, name = reading.root.removesuffix("/").rpartition("/")
    if above.rpartition("/")[2] == "subagents":
        reading.top().grant("subagent", name, {})


def _read_tools(reading: Reading) -> None:
    if reading.files.tree.is_file(f"{reading.root}agent.json") or "mcp_server_url" in reading.files.text(reading.path):
        config(_TOOLS)(reading)
    else:
        reading.is_declined = True


def _read_entry(reading: Reading) -> None:
    """A project that is defined in code starts from this module."""
    reading.is_declined = True
    if reading.files.tree.is_file(f"{reading.root}instructions.md"):
        loaded_on_sight(reading)


def _hooks(member: Member) -> None:
    """The older form is one list, in which each hook names its events."""
    if isinstance(member.value, list):
        each(lambda item: hook(item, "listed events"))(member)
    else:
        hooks(member)


_MODEL = text_or(Shape(descriptive("model_id")))
_AGENT = Shape(
    {
        **descriptive("$schema name description model_id"),
        "model": _MODEL,
        "runtime": Shape({"model": _MODEL}),
        # Whose identity it acts with and who may run it, and whether it has a sandbox to run commands in.
        **dict.fromkeys(("permissions", "backend"), each(permission())),
    }
)
_TOOL = Shape(descriptive("name display_name description mcp_server_name mcp_server_url"))
_TOOLS = Shape({"tools": _tools, "interrupt_config": each(permission(scale(True, False)))})

FRAMEWORK = Framework(
    "deepagents",
    (
        Marker(Strength.MANIFEST, _agent_json),
        Marker(Strength.CONTENT, _depends_on_deepagents),
        Marker(Strength.DOT_FOLDER, ".deepagents/"),
    ),
    {"instructions": (".deepagents/AGENTS.md",), "subagent": ("subagents/*/", ".deepagents/agents/*/")},
    ("agent.json", "tools.json", ".deepagents/.mcp.json"),
    places=(
        Place("agent.json", _read_agent),
        Place("tools.json", _read_tools),
        Place("agent.py", _read_entry),
        Place(".deepagents/hooks.json", config(HOOKS_FILE.plus({"hooks": _hooks}))),
        Place(".deepagents/agents/*/AGENTS.md", read_subagent),
    ),
    rank=7,
)
