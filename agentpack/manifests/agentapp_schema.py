"""The structure of the Agent Application Manifest 0.1, as a JSON Schema."""

from agentpack.core.jsondata import JsonObject
from agentpack.core.schema import (
    AMOUNT,
    FLAG,
    OBJECT,
    STRING,
    TEXT,
    URI,
    closed,
    list_of,
    map_of,
    members,
    one_of,
    shaped,
    when,
)
from agentpack.manifests.model import COMPONENT_TYPES

SCHEMA_URL = "https://agentapplication.io/schemas/agentapp/0.1/agentapp.schema.json"
EVALUATION_KINDS = ("behavior", "security", "regression", "upgrade", "cost")

ID_PATTERN = r"[a-z0-9]+(-[a-z0-9]+)*(\.[a-z0-9]+(-[a-z0-9]+)*)+"
PATH_PATTERN = r"(?!/|[A-Za-z]:|([^\\]*/)?\.\.(/|$))[^\\]+"
SECRET_PATTERN = r"[A-Z][A-Z0-9_]*"
HOST_PATTERN = r"(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?"

HOST = shaped(HOST_PATTERN, "a host such as api.example.com or *.example.com:443, with no scheme or path")
CURRENCY = shaped(r"[A-Z]{3}", "three capital letters, such as USD")
_ID = shaped(ID_PATTERN, "a lower-case reverse-domain name, such as com.example.notes")
_PATH = shaped(PATH_PATTERN, 'a relative path with forward slashes and no ".."')
_NAME = shaped(r"[a-z][a-z0-9-]*", "lower-case letters, digits and hyphens, starting with a letter")


def _by_type(common: JsonObject, variants: dict[tuple[str, ...], tuple[JsonObject, JsonObject]]) -> JsonObject:
    """An object whose `type` decides which required and optional members it adds to `common`."""
    types = {"type": one_of(*(name for names in variants for name in names))}
    cases = [
        when("type", names, closed(types | required, **(common | optional)))
        for names, (required, optional) in variants.items()
    ]
    return members(types, **common) | {"allOf": cases}


_APPLICATION = closed(
    {"id": _ID, "name": TEXT, "version": TEXT},
    description=TEXT,
    publisher=closed({"name": TEXT}, url=URI),
    license=STRING,
    homepage=URI,
    repository=URI,
)
_PLUGIN = closed(
    {"name": TEXT, "source": TEXT},
    version=TEXT,
    digest=shaped(r"[a-z0-9]+:[a-f0-9]{32,}", "a digest such as sha256:<hex>"),
    format=TEXT,
    activate=list_of(TEXT),
)
_INSTANCES = closed(
    {
        "privacyDomain": one_of(
            "person", "household", "team", "organization", "customer", "project", "channel", "job", "custom"
        ),
        "key": closed(
            {"name": shaped(r"[a-z][a-z0-9_]*", "lower-case letters, digits and underscores")},
            description=TEXT,
        ),
    },
    description=TEXT,
)
_WORKSPACE = closed(
    persistence=closed(
        system=one_of("required", "reproducible", "none"), process=one_of("required", "preferred", "none")
    ),
    paths=list_of(_PATH),
    layoutVersion={"type": "integer", "minimum": 1},
    maxSize=shaped(r"[0-9]+(KiB|MiB|GiB|TiB)", "a size such as 2GiB"),
)
_ENVIRONMENT = closed(
    image=TEXT,
    packages=map_of(list_of(TEXT), propertyNames=_NAME),
    setup=_PATH,
    capabilities=list_of(one_of("shell", "filesystem", "browser", "network", "gpu", "desktop"), uniqueItems=True),
)
_TRIGGER = _by_type(
    {"name": _NAME, "description": TEXT},
    {
        ("message",): ({}, {}),
        ("schedule",): (
            {"cron": shaped(r"\S+( \S+){4}", "five cron fields with one space between them")},
            {"timezone": STRING, "prompt": _PATH},
        ),
        ("webhook", "event"): ({"name": _NAME}, {"source": TEXT}),
    },
)
_INTERFACE = _by_type(
    {"description": TEXT},
    {("widget", "api", "a2a", "embedded"): ({}, {}), ("channel",): ({"channel": TEXT}, {})},
)
_AUTHORITY = closed(
    identity=one_of("delegated", "principal", "either"),
    connections=list_of(
        closed(
            {"name": _NAME, "access": one_of("read", "write", "read-write")},
            description=TEXT,
            scopes=list_of(TEXT),
            required=FLAG,
        )
    ),
    secrets=list_of(
        closed(
            {"name": shaped(SECRET_PATTERN, "the name of a secret, such as CRM_TOKEN, and never its value")},
            description=TEXT,
            required=FLAG,
        )
    ),
    network=closed(egress=list_of(HOST)),
    spending=closed({"currency": CURRENCY}, perAction=AMOUNT, perMonth=AMOUNT),
    approvals=list_of(closed({"action": TEXT, "rule": one_of("silent", "report", "ask", "never")}, description=TEXT)),
)

SCHEMA = closed(
    {
        "$schema": {"const": SCHEMA_URL},
        "application": _APPLICATION,
        "project": closed(
            {"framework": closed({"name": TEXT}, version=TEXT)},
            root=_PATH,
            entrypoints=list_of(_PATH, minItems=1),
        ),
        "instances": _INSTANCES,
    },
    components=list_of(closed({"type": one_of(*COMPONENT_TYPES), "path": _PATH}, description=TEXT)),
    dependencies=closed(plugins=list_of(_PLUGIN), packageManifests=list_of(_PATH)),
    workspace=_WORKSPACE,
    environment=_ENVIRONMENT,
    triggers=list_of(_TRIGGER),
    interfaces=list_of(_INTERFACE),
    authority=_AUTHORITY,
    evaluations=list_of(
        closed(
            {"path": _PATH, "kind": one_of(*EVALUATION_KINDS)},
            runner=TEXT,
            requiredForRelease=FLAG,
            description=TEXT,
        )
    ),
    extensions=map_of(OBJECT, propertyNames=_ID),
)
