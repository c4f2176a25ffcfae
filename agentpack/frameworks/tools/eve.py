"""eve. Its settings are TypeScript: each module in an agent's slots is imported, and only literals can be seen."""

import re

from agentpack.core.jsondata import dig
from agentpack.frameworks.framework import LOCAL_STATE, Framework, Marker, Place, Strength
from agentpack.frameworks.globs import find
from agentpack.frameworks.grants import UNKNOWN_HOST
from agentpack.frameworks.members import loaded_on_sight
from agentpack.frameworks.mentions import folders_above
from agentpack.frameworks.native import NativeFiles
from agentpack.frameworks.prompts import PROMPT, prompt, read_prompt
from agentpack.frameworks.readers import Member, Reader, Reading

_MODULE = "{ts,mts,cts,tsx,js,mjs,cjs}"
_SLOTS = "tools,hooks,connections,channels,extensions,instructions,instrumentation,lib,memory,schedules,subagents"
_IN_A_SLOT = re.compile(rf"(?i)(?:{_SLOTS.replace(',', '|')}|skills|sandbox)/|[^/]+$")
_TEST = re.compile(r"\.(?:test|spec)\.\w+$")
_SLOT_OF_MODULE = re.compile(r"(?:subagents/[^/]+/)*([^/.]+)")


def _depends_on_eve(files: NativeFiles, root: str) -> bool:
    package = files.data(f"{root}package.json")
    return any(dig(package, group, "eve") for group in ("dependencies", "devDependencies"))


def _eve(files: NativeFiles, root: str) -> list[str]:
    instructions = find(files.tree, root, "agent/instructions{.md,.ts,/}")
    return [f"{root}package.json", *instructions] if instructions and _depends_on_eve(files, root) else []


def _is_agent_folder(files: NativeFiles, root: str) -> bool:
    """`agent/`, or in the flat layouts any folder that holds an agent's instructions."""
    is_named = f"/{root}".endswith("/agent/")
    has_instructions = any(files.tree.starting_with(f"{root}instructions{end}") for end in "./")
    if is_named and has_instructions:
        return True
    if not is_named and not has_instructions:
        return False
    return any(_depends_on_eve(files, folder) for folder in folders_above(f"{root}agent.ts"))


def _in_agent(reader: Reader) -> Reader:
    def read(reading: Reading) -> None:
        # The outermost first: a subagent's folder has slots of its own.
        for root in reversed(folders_above(reading.path)):
            if _IN_A_SLOT.match(reading.path, len(root)) and _is_agent_folder(reading.files, root):
                reading.root = root
                reader(reading)
                return
        reading.is_declined = True

    return read


def _read_module(reading: Reading) -> None:
    reading.is_declined = True  # Its content is judged as code.
    path = reading.path
    found = _SLOT_OF_MODULE.match(path, len(reading.root))
    if found is None or _TEST.search(path):
        return
    name = path.rpartition("/")[2].rpartition(".")[0]
    if found[1] == "connections":
        _connection(reading, name)
    elif found[1] in ("hooks", "schedules"):
        reading.top().grant("hook", name, {"path": path}, runs=[path], removal="widened")
    elif found[1] == "agent" and found[0] != found[1]:
        reading.top().grant("subagent", path.split("/")[-2], {"path": path}, runs=[path])
    else:
        loaded_on_sight(reading)


def _connection(reading: Reading, name: str) -> None:
    files, path = reading.files, reading.path
    urls = files.find_all(path, r"""\b(?:url|baseUrl):\s*["'`](https?://[^"'`\s]+)""")
    variables = sorted(set(files.find_all(path, r"process\.env\.(\w+)")))
    definition = {"url": urls, "env_vars": variables}
    reading.top().grant("mcp-server", name, definition, urls=urls, hosts=[] if urls else [UNKNOWN_HOST], runs=[path])


def _read_subagent(reading: Reading) -> None:
    """Its instructions are all that a subagent needs."""
    read_prompt(reading)
    name = re.findall(r"(?i)(?<![^/])subagents/([^/]+)(?=/instructions[./])", reading.path)[-1]
    reading.top().grant("subagent", name, {})


def _schedule(member: Member) -> None:
    member.grant("hook", "schedule", {"cron": member.value})


_read_agent_module = _in_agent(_read_module)

FRAMEWORK = Framework(
    "eve",
    (Marker(Strength.MANIFEST, _eve),),
    places=(
        Place(f"{{agent,instructions,instrumentation,memory,sandbox}}.{_MODULE}", _read_agent_module),
        Place(f"{{{_SLOTS}}}/**/*.{_MODULE}", _read_agent_module),
        Place(f"{{skills,sandbox}}/*.{_MODULE}", _read_agent_module),
        Place("subagents/*/instructions{.md,/**/*.md}", _in_agent(_read_subagent)),
        Place("skills/*.md", _in_agent(read_prompt)),
        Place("schedules/**/*.md", _in_agent(prompt(PROMPT.plus({"cron": _schedule})))),
    ),
    private={LOCAL_STATE: (".eve/", ".vercel/", ".workflow-data/")},
    rank=6,
)
# eve keeps these in `agent/`, and again in each subagent's folder.
EVE_COMPONENTS = {
    "instructions": ("instructions{.md,.ts,/}",),
    "agent-skill": ("skills/*.{md,ts}",),
    "subagent": ("subagents/*.ts",),
    "mcp-config": ("connections/*.ts",),
}
