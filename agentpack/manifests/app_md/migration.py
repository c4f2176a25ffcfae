"""What an older pack lacks for a newer version of the standard, and starting points for those files."""

from collections.abc import Iterator

import yaml

from agentpack.core.findings import info
from agentpack.core.jsondata import JsonObject
from agentpack.manifests.app_md.pack import FILENAME, Pack, full_version, is_from

# Frontmatter member, file or folder -> the version that brought it, and what it is for.
_ADDITIONS = {
    "triggers": ("0.5.0", "the keywords and scenarios by which a host finds the app"),
    "quickstart": ("0.5.0", "the entry to open first"),
    "skills": ("0.5.0", "bundled and referenced skills, in place of skillRefs"),
    "app.capabilities.yaml": ("0.5.0", "the settings of each capability"),
    "app.entries.yaml": ("0.5.0", "the details of each entry"),
    "app.permissions.yaml": ("0.5.0", "each permission, with its reason"),
    "app.errors.yaml": ("0.5.0", "stable error codes"),
    "app.i18n.yaml": ("0.5.0", "the supported locales"),
    "app.signature.yaml": ("0.5.0", "who publishes the pack"),
    "evals/readiness.yaml": ("0.5.0", "the checks to pass before the first run"),
    "evals/health.yaml": ("0.5.0", "the checks to pass while it runs"),
    "locales/": ("0.5.0", "one translation file for each locale"),
    "app.runtime.yaml": ("0.6.0", "how agent tasks run"),
    "agentRuntime": ("0.6.0", "the policies for agent tasks"),
    "app.requirements.yaml": ("0.7.0", "what the app must and will not do"),
    "app.boundary.yaml": ("0.7.0", "who is responsible for each requirement"),
    "app.integrations.yaml": ("0.7.0", "the external systems that it uses"),
    "app.operations.yaml": ("0.7.0", "side effects and their approvals"),
    "app.install.yaml": ("0.8.0", "how the app is installed"),
    "install": ("0.8.0", "the install modes"),
}
_AGENT_TASK = {
    "eventSchema": "lime.agent-task-event.v1",
    "resultSchema": "lime.agent-task-result.v1",
    "structuredOutput": {"type": "json_schema"},
    "approval": {"behavior": "host-mediated"},
    "sessionPolicy": {"modes": ["new", "resume"]},
    "toolDiscovery": {"mode": "on_demand"},
    "checkpointScope": {"workflowState": True},
    "observability": {"exportContentByDefault": False},
}


def migrate_check(pack: Pack, version: str) -> JsonObject:
    target = full_version(version)
    gaps = [{"field": name, "suggestion": f"Add {name}, for {_ADDITIONS[name][1]}."} for name in _gaps(pack, target)]
    result = _result(pack, "migrate-check", target, ok=not gaps) | {"gaps": gaps}
    if result["sourceVersion"] == target:
        result["findings"] = [info("app-version", f"the pack is at {target} already", path=FILENAME)]
    return result


def migrate_generate(pack: Pack, version: str) -> JsonObject:

    target = full_version(version)
    first_entry = next((entry.get("key") for entry in pack.items("entries")), None)
    frontmatter = {
        "manifestVersion": target,
        "triggers": pack.get("triggers") or {"keywords": [pack.get("name")], "scenarios": []},
        "quickstart": pack.get("quickstart") or {"entry": first_entry},
    }
    files = {
        path: yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        for path, content in _layer_contents(pack).items()
        if is_from(target, _ADDITIONS[path][0])
    }
    suggestions = {"APP.md.frontmatter": frontmatter, **files}
    return _result(pack, "migrate-generate", target, ok=True) | {"suggestions": suggestions}


def _result(pack: Pack, command: str, target: str, *, ok: bool) -> JsonObject:
    return {
        "ok": ok,
        "status": "ready" if ok else "needs-setup",
        "command": command,
        "app": pack.get("name"),
        "findings": [],
        "sourceVersion": pack.get("manifestVersion") or "0.3.0",
        "targetVersion": target,
    }


def _gaps(pack: Pack, target: str) -> Iterator[str]:
    for name, (first, _) in _ADDITIONS.items():
        is_path = name.endswith((".yaml", "/"))
        present = pack.tree.resolve(name) is not None if is_path else bool(pack.get(name))
        needed = name != "agentRuntime" or "lime.agent" in pack.capabilities
        if is_from(target, first) and needed and not present:
            yield name


def _layer_contents(pack: Pack) -> dict[str, JsonObject]:
    """What the pack already says, or else the least that is valid."""

    def member(name: str, least: object) -> JsonObject:
        return {name: pack.get(name) or least}

    capabilities = [
        {"check": "capability_available", "capability": name, "blocker": True} for name in pack.capabilities
    ]
    return {
        "app.errors.yaml": member("errors", {}),
        "app.i18n.yaml": member("i18n", {"defaultLocale": "en-US", "supportedLocales": ["en-US"]}),
        "evals/readiness.yaml": {"readiness": {"required": capabilities, "recommended": []}},
        "evals/health.yaml": {"health": {"startup": [], "runtime": []}},
        "app.signature.yaml": member("signature", {"trust": {"publisherId": pack.get("publisher", "publisherId")}}),
        "app.runtime.yaml": member("agentRuntime", {"agentTask": _AGENT_TASK}),
        "app.requirements.yaml": pack.get("requirements") or {"requirements": [], "nonGoals": []},
        "app.boundary.yaml": pack.get("boundary") or {"boundaries": []},
        "app.integrations.yaml": member("integrations", []),
        "app.operations.yaml": member("operations", []),
        "app.install.yaml": member("install", {"modes": ["in_lime"]}),
    }
