"""Projects an A2A 1.0 Agent Card from a descriptor."""

from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import JsonObject, select_texts
from agentpack.manifests.descriptor import Descriptor

_MODES = {
    "text": "text/plain",
    "identifier": "text/plain",
    "url": "text/plain",
    "document": "application/octet-stream",
}


def project_card(descriptor: Descriptor, name: str, url: str) -> tuple[JsonObject, list[Finding]]:
    """The card, and a warning for each list that A2A requires but the descriptor does not state."""
    data = descriptor.data
    skills = [_skill(offering, index, data["does"]) for index, offering in enumerate(data.get("offerings", ()), 1)]
    required = {
        "defaultInputModes": (_modes(data, "offerings.*.inputs.*.kind"), ["text/plain"]),
        "defaultOutputModes": (_modes(data, "offerings.*.outputs.*.kind"), ["text/plain"]),
        "skills": (skills, [_skill({"name": name}, 1, data["does"])]),
    }
    card = {
        "name": name,
        "description": data["does"],
        "version": data["agent_version"],
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {},
        **{member: projected or least for member, (projected, least) in required.items()},
    }
    hint = "add offerings, with inputs and outputs, to the descriptor"
    return card, [
        warning("card-not-stated", f"{member}: not stated, but A2A needs one", path=descriptor.path, hint=hint)
        for member, (projected, _) in required.items()
        if not projected
    ]


def _skill(offering: JsonObject, number: int, fallback: str) -> JsonObject:
    skill_id = offering.get("id", f"offering-{number}")
    modes = {
        "inputModes": _modes(offering, "inputs.*.kind"),
        "outputModes": _modes(offering, "outputs.*.kind"),
    }
    return {
        "id": skill_id,
        "name": offering.get("name", skill_id),
        "description": str(offering.get("does") or offering.get("description") or fallback),
        "tags": [skill_id],
        **{member: listed for member, listed in modes.items() if listed},
    }


def _modes(data: JsonObject, pattern: str) -> list[str]:
    return list(dict.fromkeys(_MODES.get(kind, kind) for _, kind in select_texts(data, pattern)))
