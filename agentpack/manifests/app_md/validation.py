"""Validates an Agent App pack and loads it into the common model."""

from collections.abc import Iterator

from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, has_errors
from agentpack.core.jsondata import JsonObject, dig, dotted, pick, select_texts, without_none
from agentpack.core.paths import normalise
from agentpack.core.tree import Tree
from agentpack.manifests.app_md.pack import Pack, full_version, read_pack
from agentpack.manifests.app_md.rules import check_conventions
from agentpack.manifests.identity import check_identity
from agentpack.manifests.model import DeclaredComponent, Manifest, NamedPath, Request, Validation

FORMAT = "agent-app"

_REQUIRED = ("name", "description", "version", "status", "appType")
# Where a path is named -> the type of component that it is, if any.
_PATHS = {
    "runtimePackage.*.path": None,
    "runtimePackage.*.schema": None,
    "runtimePackage.*.migrations": None,
    "storage.schema": None,
    "storage.migrations": "migration",
    "services.*.path": "tool",
    "toolRefs.*.path": "tool",
    "workflows.*.path": "instructions",
    "entries.*.workflow": "instructions",
    "entries.*.persona": "subagent",
    "skills.bundled.*.path": "agent-skill",
    "skillRefs.*.path": "agent-skill",
    "knowledgeTemplates.*.path": "knowledge",
    "artifactTypes.*.path": "artifact-definition",
    "artifactTypes.*.schema": "artifact-definition",
    "evals.*.path": None,
    "overlayTemplates.*.path": None,
    "install.branding.icon": None,
}


def validate(tree: Tree, path: str, request: Request) -> Validation:
    asked = full_version(request.format_version) if request.format_version else None
    try:
        pack = read_pack(tree, path)
    except CheckFailed as failure:
        return Validation(failure.findings, report=_report(request.folder_name, failed=True))
    findings = [*pack.findings, *_required(pack), *check_identity(pack.front, "name", "version")]
    paths = list(_paths(pack))
    manifest = None if has_errors(findings) else _load(pack, paths)
    if not request.structure_only:
        findings += check_conventions(pack, request.folder_name, asked)
    report = _report(pack.get("name") or request.folder_name, failed=has_errors(findings))
    named = tuple(named for named, _ in paths)
    return Validation(tuple(findings), manifest, named, report | {"manifestHash": pack.digest})


def _report(name: object, *, failed: bool) -> JsonObject:
    return {"status": "needs-review" if failed else "passed", "command": "validate", "app": name}


def _required(pack: Pack) -> Iterator[Finding]:
    for member in _REQUIRED:
        if not (isinstance(pack.get(member), str) and pack.get(member)):
            message = f'the frontmatter needs "{member}", as text'
            yield pack.error("manifest-invalid", message, member, hint=f'add a line "{member}: ..."')


def _paths(pack: Pack) -> Iterator[tuple[NamedPath, str | None]]:
    for pattern, component in _PATHS.items():
        for pointer, path in select_texts(pack.properties, pattern):
            # An entry may name its workflow or persona by key, and an icon may be a URL.
            if "://" not in path and ("/" in path or pointer[-1] == "path" or pointer[0] == "storage"):
                source = pack.source_of(str(pointer[0]))
                line = source.line(*pointer)
                yield NamedPath(normalise(path), dotted(pointer), source.path, line, True), component


def _load(pack: Pack, paths: list[tuple[NamedPath, str | None]]) -> Manifest:
    publisher = pack.get("publisher", "name")
    repository = pack.get("repository", "url") or pack.get("repository")
    texts = {
        "id": pack.get("name"),
        "name": pack.get("displayName") or pack.get("name"),
        "repository": repository,
        **pick(pack.properties, "version", "description", "license", "homepage"),
    }
    application: JsonObject = {"name": pack.get("name")}
    application |= {member: text for member, text in texts.items() if isinstance(text, str)}
    requests = _requests(pack)
    return Manifest(
        format=FORMAT,
        path=pack.front.path,
        application=application | ({"publisher": {"name": str(publisher)}} if publisher else {}),
        requests=requests,
        framework={"name": FORMAT},
        components=tuple(
            dict.fromkeys(
                DeclaredComponent(component, named.path)
                for named, component in paths
                if component and pack.tree.resolve(named.path) is not None
            )
        ),
        # The format has no word for instances; its data boundary is the nearest thing to review.
        sections={
            "application": application,
            "instances": pick(pack.properties, "storage", "boundary"),
            "authority": {},
            **requests,
        },
    )


def _requests(pack: Pack) -> JsonObject:
    authority = pick(pack.properties, "permissions", "secrets", "integrations", "operations", "policy", "toolRefs")
    environment = {
        "capabilities": pack.capabilities or None,
        "capabilitySettings": pack.get("capabilities") if isinstance(pack.get("capabilities"), dict) else None,
        "installModes": pack.get("install", "modes"),
        "skillReferences": pack.get("skills", "references") or pack.get("skillRefs"),
        **pick(pack.properties, "runtimeTargets", "services", "workflows", "lifecycle", "agentRuntime"),
    }
    return without_none(
        {
            "authority": authority or None,
            "environment": without_none(environment) or None,
            "workspace": pack.get("storage"),
            "triggers": dig(pack.properties, "events"),
            "interfaces": pack.get("entries"),
        }
    )
