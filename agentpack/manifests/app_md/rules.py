"""What each version of the Agent App standard asks of a pack."""

from collections.abc import Iterator

from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import as_list, as_object, dig, dotted, select
from agentpack.manifests.app_md.pack import KNOWN_VERSIONS, PRODUCT_TYPES, Pack, is_from

_CHOICES = {
    "status": ("draft", "ready", "needs-review", "deprecated", "archived"),
    "appType": (*PRODUCT_TYPES, "custom"),
}
# Entry kind -> the member that says where it leads.
_ENTRY_TARGETS = {
    "page": "route",
    "panel": "panel",
    "expert-chat": "persona",
    "command": "command",
    "workflow": "workflow",
    "artifact": None,
    "background-task": None,
    "settings": None,
}
_OLD_ENTRY_KINDS = ("home", "scene")
_EXECUTABLE_ENTRIES = ("command", "workflow", "background-task")
_EXECUTABLE_SERVICES = ("worker", "background-task", "scheduler", "tool-adapter", "app-backend")
# Each row needs one of its members.
_CATALOG_MEMBERS = (
    ("manifestVersion",),
    ("triggers",),
    ("quickstart.entry",),
    ("publisher.publisherId",),
    ("publisher.name",),
    ("displayName",),
    ("shortDescription",),
    ("license",),
    ("homepage", "documentation", "repository"),
    ("support",),
    ("updatedAt",),
    ("compliance.privacyPolicyUrl",),
)
TASK_POLICIES = (
    *("eventSchema", "resultSchema", "structuredOutput", "approval"),
    *("sessionPolicy", "toolDiscovery", "checkpointScope", "observability"),
)
_RISKY_EFFECTS = ("external_publish", "external_delete", "bulk_update")
_INSTALL_MODES = ("in_lime", "standalone", "runtime_backed", "web_host")


def check_conventions(pack: Pack, folder_name: str | None, asked: str | None) -> Iterator[Finding]:
    yield from _identity(pack, folder_name, asked)
    yield from _entries(pack)
    yield from _runtime_package(pack)
    version = asked or str(pack.get("manifestVersion"))
    for first, rules in (
        ("0.5.0", _catalog),
        ("0.6.0", _agent_task),
        ("0.7.0", _boundary),
        ("0.8.0", _install),
    ):
        if is_from(version, first):
            yield from rules(pack)


def _lacks(pack: Pack, what: str, member: str, *rest: str | int) -> Finding:
    return pack.warning("app-incomplete", what, member, *rest)


def _identity(pack: Pack, folder_name: str | None, asked: str | None) -> Iterator[Finding]:
    for member, choices in _CHOICES.items():
        if pack.get(member) and pack.get(member) not in choices:
            yield pack.error("manifest-invalid", f"{member} must be one of {', '.join(choices)}", member)
    if pack.get("name") and folder_name not in (None, pack.get("name")):
        yield pack.warning("app-name", f'name differs from the folder, "{folder_name}"', "name")
    version = pack.get("manifestVersion")
    if version and version not in KNOWN_VERSIONS:
        message = f"manifestVersion is not one of {', '.join(KNOWN_VERSIONS)}"
        yield pack.warning("app-version", message, "manifestVersion")
    if version and asked not in (None, version):
        yield pack.warning("app-version", f"manifestVersion is {version}, not {asked}", "manifestVersion")


def _entries(pack: Pack) -> Iterator[Finding]:
    for index, entry in enumerate(as_list(pack.get("entries"))):
        label, kind = f"entries[{index}]", str(dig(entry, "kind") or "")
        for member in ("key", "kind", "title", _ENTRY_TARGETS.get(kind)):
            if member and not dig(entry, member):
                yield _lacks(pack, f'{label} has no "{member}"', "entries", index)
        if kind in _OLD_ENTRY_KINDS and not str(pack.get("manifestVersion")).startswith("0.3"):
            yield pack.warning("app-entry-kind", f"{label} has the old kind {kind}; use page", "entries", index)
        elif kind and kind not in _ENTRY_TARGETS:
            message = f"{label}.kind must be one of {', '.join(_ENTRY_TARGETS)}"
            yield pack.error("app-entry-kind", message, "entries", index, "kind")


def _runtime_package(pack: Pack) -> Iterator[Finding]:
    for member in ("runtimePackage", "entries"):
        if pack.is_product and not pack.get(member):
            yield _lacks(pack, f'a product-level app should have "{member}"', member)
    acts = (
        any(entry.get("kind") in _EXECUTABLE_ENTRIES for entry in pack.items("entries"))
        or any(service.get("kind") in _EXECUTABLE_SERVICES for service in pack.items("services"))
        or pack.get("secrets")
    )
    if acts and not pack.get("permissions"):
        yield _lacks(pack, 'an app that runs code or holds secrets should list "permissions"', "permissions")


def _catalog(pack: Pack) -> Iterator[Finding]:
    for names in _CATALOG_MEMBERS:
        if not any(pack.get(*name.split(".")) for name in names):
            yield _lacks(pack, f"from 0.5, a catalog expects {' or '.join(names)}", names[0].partition(".")[0])
    folders = {path.split("/")[1] for path in pack.tree.under("skills") if path.count("/") > 1}
    for path in sorted(f"skills/{folder}/SKILL.md" for folder in folders):
        if not pack.tree.is_file(path):
            yield error("skill-missing", "a folder in skills/ needs this file", path=path, hint="add it")


def _agent_task(pack: Pack) -> Iterator[Finding]:
    runtime = as_object(pack.get("agentRuntime"))
    if not runtime:
        if "lime.agent" in pack.capabilities:
            yield warning(
                "app-incomplete",
                "from 0.6, an app that uses lime.agent needs this file",
                path="app.runtime.yaml",
            )
        return
    for policy in TASK_POLICIES:
        if not (dig(runtime, "agentTask", policy) or runtime.get(policy)):
            yield _lacks(pack, f'agentTask has no "{policy}"', "agentRuntime", "agentTask")


def _boundary(pack: Pack) -> Iterator[Finding]:
    for path in ("app.requirements.yaml", "app.boundary.yaml", "app.operations.yaml"):
        if pack.is_product and not pack.tree.is_file(path):
            yield warning("app-incomplete", "from 0.7, a product-level app needs this file", path=path)
    if pack.items("integrations") and not pack.get("requires", "capabilities"):
        yield _lacks(pack, "an app with integrations should list requires.capabilities", "requires")
    for pointer, integration in select(pack.properties, "integrations.*"):
        for names in (("provider",), ("hostCapability", "cloudCapability")):
            if not any(dig(integration, name) for name in names):
                yield _lacks(pack, f"{dotted(pointer)} has no {' or '.join(names)}", "integrations", pointer[1])
    for pointer, operation in select(pack.properties, "operations.*"):
        effect = dig(operation, "sideEffect")
        needs = {
            "evidenceRequired": effect not in (None, "none"),
            "approvalRequired": effect in _RISKY_EFFECTS,
        }
        for flag in (flag for flag, needed in needs.items() if needed and dig(operation, flag) is not True):
            message = f"{dotted(pointer)} has the side effect {effect}, so it should set {flag}"
            yield pack.warning("app-side-effect", message, "operations", pointer[1])


def _install(pack: Pack) -> Iterator[Finding]:
    if not pack.get("install"):
        if pack.is_product:
            yield warning("app-incomplete", "from 0.8, a product-level app needs this file", path="app.install.yaml")
        return
    modes = as_list(pack.get("install", "modes"))
    if not modes or any(mode not in _INSTALL_MODES for mode in modes):
        yield _lacks(pack, f"install.modes should list some of {', '.join(_INSTALL_MODES)}", "install", "modes")
    needs = (
        (("standalone", "runtime_backed"), ("install.runtime",)),
        (("standalone",), ("install.standalone.shell",)),
        (("standalone",), ("install.branding.icon", "presentation.icon")),
        (("runtime_backed",), ("install.runtimeBacked.requires",)),
    )
    for applies_to, names in needs:
        mode = next((mode for mode in applies_to if mode in modes), None)
        if mode and not any(pack.get(*name.split(".")) for name in names):
            yield _lacks(pack, f"the mode {mode} needs {' or '.join(names)}", "install")
