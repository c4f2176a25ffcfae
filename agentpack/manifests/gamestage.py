"""The Gamestage App Manifest 1.0: `gamestage.yaml`."""

import re
from collections.abc import Iterator

from agentpack.core.about import GAMESTAGE_SETTINGS_PATH
from agentpack.core.documents import Document, read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, has_errors, info
from agentpack.core.hosts import host_of, is_loopback
from agentpack.core.jsondata import (
    JsonObject,
    as_list,
    as_object,
    dig,
    dotted,
    leaves,
    pick,
    texts_in,
    without_none,
)
from agentpack.core.paths import normalise
from agentpack.core.schema import check_schema, suggestion
from agentpack.core.secrets import SECRET_MEMBER, secret_in
from agentpack.core.text import shortened
from agentpack.core.tree import Tree
from agentpack.manifests.claims import SECTION_MEMBERS, check_statuses, read_assurance
from agentpack.manifests.gamestage_schema import REFUSED_ROUTES, ROUTE, SCHEMA, SECTIONS
from agentpack.manifests.identity import check_identity
from agentpack.manifests.model import EvidenceClaims, Manifest, NamedPath, Request, Validation

FORMAT = "gamestage"

_KNOWN_SETTING = r"display_name|strapline|how_to_play|primary_colour|\w+_button_label|css_variables_\w+"


def validate(tree: Tree, path: str, request: Request) -> Validation:
    document = read_document(path, tree.read(path), "yaml")
    findings = [
        *document.findings,
        *check_schema(document, SCHEMA, "manifest-invalid"),
        *check_identity(document, "app.id"),
    ]
    assurance, advice = read_assurance(document)
    manifest = None if has_errors(findings) else _load(document, assurance)
    if not request.structure_only:
        findings += advice
        for rule in (_sections, _route, _signal, _prize, _jwt, _age_gate, _no_credentials):
            findings += rule(document)
        findings += _settings(request.read_withheld(GAMESTAGE_SETTINGS_PATH))
    graph = ("experience", "screen_graph")
    named = tuple(
        NamedPath(normalise(name), "screen graph", path, document.line(*graph), may_be_missing=True)
        for name in texts_in(dig(document.data, *graph))
    )
    return Validation(tuple(findings), manifest, named)


def _load(document: Document, assurance: JsonObject) -> Manifest:
    data = document.data
    present = {name: data[name] for name in SECTIONS if name in data}
    sections = {
        name: {key: value for key, value in section.items() if key not in SECTION_MEMBERS}
        for name, section in present.items()
    }
    app = data["app"]
    application = {"id": app["id"], "name": app.get("title", app["id"]), "description": app.get("summary")}
    return Manifest(
        format=FORMAT,
        path=document.path,
        application=without_none(application) | {"version": str(int(data["manifest"]["revision"]))},
        requests=_requests(sections),
        framework={"name": FORMAT},
        sections=sections,
        claims=EvidenceClaims(
            {name: pick(section, *SECTION_MEMBERS) for name, section in present.items()},
            assurance,
            data["manifest"].get("conformance"),
            document.path,
            document.line("manifest", "conformance"),
        ),
    )


def _requests(sections: JsonObject) -> JsonObject:
    """Who may play, where their data goes, whether there is a prize, and where the game runs."""
    surfaces = dig(sections, "experience", "surfaces")
    authority = {
        "players": sections.get("identity"),
        "measurement": sections.get("measurement"),
        "promotion": dig(sections, "operations", "promotion"),
    }
    environment = pick(sections.get("deployment"), "hosting", "environments")
    return without_none(
        {
            "authority": without_none(authority) or None,
            "environment": environment | pick(sections.get("backend"), "route") or None,
            "interfaces": None if surfaces is None else [{"type": surface} for surface in surfaces],
        }
    )


def _sections(document: Document) -> Iterator[Finding]:
    known = SCHEMA["properties"]
    for name, section in as_object(document.data).items():
        if name not in known and name != "$schema":
            message = f'"{name}" is not a section of this manifest'
            yield document.error("manifest-invalid", message, name, hint=suggestion(name, known))
        elif name in SECTIONS:
            yield from check_statuses(document, name)
            fields = SECTIONS[name]["properties"]
            for key in (key for key in as_object(section) if key not in fields):
                message = f'{name} has an unknown member "{key}"'
                yield document.warning("unknown-member", message, name, key, hint=suggestion(key, fields))


def _route(document: Document) -> Iterator[Finding]:
    route = dig(document.data, "backend", "route")
    if route in REFUSED_ROUTES:
        message = f"backend.route cannot be {route}: every game runs on the managed engine"
        yield document.error("route-refused", message, "backend", "route", hint=f"use {ROUTE}")


def _signal(document: Document) -> Iterator[Finding]:
    enabled = ("measurement", "signal", "enabled")
    consent = ("identity", "consent", "analytics_requires_consent")
    if dig(document.data, *enabled) is True and dig(document.data, *consent) is False:
        message = "Signal cannot be enabled while analytics consent is disabled"
        hint = f"set {dotted(consent)} to true, or disable Signal"
        yield document.error("signal-without-consent", message, *enabled, hint=hint)


def _prize(document: Document) -> Iterator[Finding]:
    promotion = as_object(dig(document.data, "operations", "promotion"))
    # The published page does not spell these two members, so any name that starts like them counts.
    given = [key for key, value in promotion.items() if value]
    needs = {
        "terms (terms_url)": any(key.startswith("terms") for key in given),
        "jurisdictions": "jurisdictions" in given,
        "a free entry route (free_entry_route) or skill_based: true": any(
            key.startswith("free_entry") or key == "skill_based" for key in given
        ),
    }
    if promotion.get("offers_prize") is True:
        for need in (need for need, met in needs.items() if not met):
            yield document.error("prize-incomplete", f"a prize needs {need}", "operations", "promotion")


def _jwt(document: Document) -> Iterator[Finding]:
    if dig(document.data, "identity", "provider") != "jwt":
        return
    # Only a game that says it runs nowhere but locally may use a local issuer.
    deployed = as_list(dig(document.data, "deployment", "environments")) != ["local"]
    for member in ("issuer", "jwks_uri"):
        pointer = ("identity", "jwt", member)
        value = str(dig(document.data, *pointer) or "")
        is_url = member == "jwks_uri" or "://" in value
        if not value:
            yield document.error("jwt-incomplete", f"provider jwt needs {dotted(pointer)}", *pointer)
        elif deployed and is_url and (not value.startswith("https://") or is_loopback(host_of(value) or "")):
            message = f"{dotted(pointer)} must use HTTPS and not point at loopback"
            hint = "use the real issuer, or limit deployment.environments to [local]"
            yield document.error("jwt-insecure", message, *pointer, hint=hint)


def _age_gate(document: Document) -> Iterator[Finding]:
    pointer = ("identity", "age_gate")
    gate = as_object(dig(document.data, *pointer))
    if gate.get("required") is True and not gate.get("minimum_age"):
        yield document.error("age-gate-incomplete", "a required age gate needs a minimum_age", *pointer)
    if re.search(r"(?<!un)verif", str(gate.get("method"))) and not gate.get("verifier"):
        yield document.error("age-gate-incomplete", "a verified method needs a named verifier", *pointer)


def _no_credentials(document: Document) -> Iterator[Finding]:
    for pointer, value in leaves(document.data):
        is_slot = pointer[:1] == ("measurement",) and re.fullmatch(SECRET_MEMBER, str(pointer[-1]))
        is_literal = not re.fullmatch(r"[A-Z][A-Z0-9_]*|\$.*|env:.*|", str(value))
        if isinstance(value, str) and (kind := secret_in(value) or (is_slot and is_literal and "a key")):
            hint = "revoke it; keys and tokens never belong in the manifest"
            yield document.error("secret-value", f"{dotted(pointer)} holds {kind}", *pointer, hint=hint)


def _settings(content: bytes | None) -> Iterator[Finding]:
    if content is None:
        return
    try:
        document = read_document(GAMESTAGE_SETTINGS_PATH, content)
    except CheckFailed as failure:
        yield from failure.findings
        return
    yield from (*document.findings, *check_schema(document, {"type": "object"}, "manifest-invalid"))
    unknown = [key for key in as_object(document.data) if not re.fullmatch(_KNOWN_SETTING, key)]
    if unknown:
        names = shortened(", ".join(unknown), 80)
        message = f"Studio's list of fields is not published, so {len(unknown)} of these were not checked: {names}"
        yield info("unknown-member", message, path=document.path, line=document.line(unknown[0]))
