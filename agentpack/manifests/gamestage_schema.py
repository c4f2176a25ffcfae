"""The structure of the Gamestage App Manifest 1.0, as a JSON Schema."""

from agentpack.core.jsondata import JsonObject
from agentpack.core.schema import FLAG, OBJECT, STRING, TEXT, URI, list_of, members, one_of, shaped
from agentpack.manifests.claims import SECTION_MEMBERS, STAGES

ROUTE = "managed_runtime"
REFUSED_ROUTES = ("bring_your_own", "manifest_driven", "dedicated_engine")

_WHOLE: JsonObject = {"type": "integer", "minimum": 0}


def _section(required: JsonObject | None = None, /, **optional: JsonObject) -> JsonObject:
    return members(required, **optional, **SECTION_MEMBERS)


SECTIONS = {
    "app": _section({"id": TEXT}, title=TEXT, summary=STRING, source=OBJECT, owners=OBJECT),
    "experience": _section(surfaces=list_of(TEXT), container_label=TEXT, screen_graph=TEXT, design=OBJECT),
    "backend": _section(
        route=one_of(ROUTE, *REFUSED_ROUTES),
        archetype=TEXT,
        component=TEXT,
        version=TEXT,
        variant=TEXT,
        configuration=OBJECT,
        round=OBJECT,
    ),
    "studio_app": _section(spec_url=URI, version=TEXT),
    "studio_surface": _section(family=TEXT, version=TEXT, configuration_schema={}),
    "interaction_cloud": _section(project_template=TEXT, project_id=TEXT, events={}, elements={}),
    "identity": _section(
        provider=one_of("anonymous", "jwt", "identify", "custom"),
        jwt=members(issuer=TEXT, jwks_uri=URI, audience=TEXT),
        require_authenticated_writes=FLAG,
        age_gate=members(required=FLAG, minimum_age=_WHOLE, method=TEXT, verifier=TEXT),
        consent=members(analytics_requires_consent=FLAG, provider=TEXT),
    ),
    "measurement": _section(
        destinations=list_of(
            members({"type": one_of("monterosa", "posthog", "ga4", "webhook")}, enabled=FLAG, config=OBJECT)
        ),
        trusted_events=list_of(TEXT),
        signal=members(enabled=FLAG),
    ),
    "deployment": _section(
        hosting=TEXT,
        space_spec={},
        environments=list_of(one_of("local", "playground", "staging", "production")),
    ),
    "operations": _section(
        support_tier=one_of("runtime", "live", "enterprise"),
        runbook=TEXT,
        promotion=members(offers_prize=FLAG, skill_based=FLAG, jurisdictions=list_of(TEXT)),
    ),
}

SCHEMA = members(
    {
        "manifest": members(
            {"schema_version": shaped(r"1\.0", '"1.0"'), "revision": _WHOLE}, conformance=one_of(*STAGES)
        ),
        "app": SECTIONS["app"],
    },
    **SECTIONS,
    assurance={},
)
