"""Package manifests and their locks. A tool installs what they list, and installing runs other people's code."""

import re
from typing import Any

from agentpack.core.digests import digest_of
from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.jsondata import JsonObject, as_object, dig, objects_in, parse_object, pick
from agentpack.frameworks.effects import Effect, any_change, fingerprint
from agentpack.frameworks.grants import GrantType
from agentpack.frameworks.mentions import folders_above
from agentpack.frameworks.readers import Reading

PACKAGE_FILES = (
    "{package.json,package-lock.json,npm-shrinkwrap.json,pnpm-lock.yaml,pnpm-workspace.yaml,yarn.lock,bun.lock,bun.lockb,"
    "bunfig.toml,deno.json,deno.jsonc,deno.lock,.npmrc,.yarnrc,.yarnrc.yml,pyproject.toml,*requirements*.txt,"
    "requirements/*.txt,constraints*.txt,uv.lock,uv.toml,poetry.lock,pdm.lock,pip.conf,Pipfile,Pipfile.lock,Cargo.toml,"
    "Cargo.lock,go.mod,go.sum,Gemfile,Gemfile.lock}"
)
_ONLY_PACKAGES: frozenset[GrantType] = frozenset(("package",))
_DESCRIPTIVE = (
    *("name", "version", "description", "author", "authors", "maintainers", "contributors", "license", "keywords"),
    *("homepage", "repository", "bugs", "funding", "readme", "classifiers", "urls"),
)
_ENTRY_POINTS = ("main", "module", "exports", "bin")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
# No tool installs the packages of a plugin's own tests and examples.
_SAMPLE_FOLDER = re.compile(r"(?:^|/)(?:tests?|docs?|examples?|fixtures?|templates?|assets)/")
_LARGEST_SHOWN = 65536


def read_package_file(reading: Reading) -> None:
    text = reading.text(_ONLY_PACKAGES)
    if text is None:
        return
    folder, _, name = reading.path.rpartition("/")
    data = _without_descriptions(name, text)
    if data is None or "lock" in name or "shrinkwrap" in name or len(text) > _LARGEST_SHOWN:
        exact = _without_comments(reading.path, text) if data is None else fingerprint(data)
        definition = {"content": digest_of(exact.encode(errors="replace"))}
    else:
        reading.files.charge(8 * len(text), reading.path)
        definition = data
    top = reading.top(definition)
    if _is_sample(reading, f"{folder}/"):
        top._replace(label=("(packages)",)).unknown(
            "it lists packages that someone may be asked to install", is_loaded=False
        )
        return
    started = [pick(dig(data, "scripts"), *_INSTALL_SCRIPTS)]
    if not folder or "/." in f"/{folder}":
        started.append(pick(data, *_ENTRY_POINTS))  # A tool may import the release itself as a package.
    # Without a lock or a registry's settings, other code is installed than before.
    is_manifest = name in ("package.json", "pyproject.toml") or name.startswith("requirements")
    removal: Effect = "narrowed" if is_manifest else "widened"
    # In these the first matching key wins, and a judge is also told of a new order.
    judges = dict.fromkeys(("exports", "imports"), any_change)
    top.grant("package", name, definition, judges=judges, starts=started, removal=removal)


def _without_comments(path: str, text: str) -> str:
    """Only in pip's lists, and only a comment that changes neither the encoding nor how lines are joined."""
    if not path.endswith(".txt") or re.search(r"coding[:=]|\0", text):
        return text
    kept: list[str] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        is_continued = bool(kept) and kept[-1].rstrip().endswith("\\")
        if is_continued or "\\" in line or not line.isprintable():
            kept.append(line)
        elif requirement := f" {line}".partition(" #")[0].strip():
            kept.append(requirement)
    return "\n".join(kept)


def _is_sample(reading: Reading, folder: str) -> bool:
    tree = reading.files.tree
    if "/." in f"/{folder}" or tree.is_folder(f"{folder}.claude-plugin") or tree.is_file(f"{folder}.mcp.json"):
        return False
    in_skill = any(above and tree.is_file(f"{above}SKILL.md") for above in folders_above(reading.path))
    return in_skill or _SAMPLE_FOLDER.search(folder) is not None


def _without_descriptions(name: str, text: str) -> JsonObject | None:
    """`None` if it is neither JSON nor TOML, or is too deep or too odd to compare by its members."""
    try:
        data = _parse(name, text)
    except (ValueError, CheckFailed):
        return None
    if not isinstance(data, dict):
        return None
    own = [dig(data, "project"), dig(data, "tool", "poetry"), dig(data, "package"), dig(data, "packages", "")]
    own += [item for item in objects_in(data.get("package")) if "." in as_object(item.get("source")).values()]
    if name.endswith(".json"):
        own.append(data)
    for table in map(as_object, own):
        for member in _DESCRIPTIVE:
            table.pop(member, None)
    return data


def _parse(name: str, text: str) -> Any:
    if name.endswith(".json"):
        return parse_object(text.encode(errors="replace"))
    if name.endswith((".toml", "uv.lock")):
        return read_document(name, text.encode(errors="replace"), "toml").data
    return None
