"""How a trust policy is shown: the result, and the file and line of each signer and rule."""

from collections.abc import Iterator
from pathlib import Path

from agentpack.authority.values import describe
from agentpack.cli.frame import Outcome
from agentpack.core.jsondata import JsonObject
from agentpack.trust.methods.interfaces import Party
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.parties import is_revoked
from agentpack.trust.policy import Policy
from agentpack.trust.policy_file import Layer, Trusted

_RULE_TABLES = ("revoked", "ceilings", "require")


def policy_outcome(policy: Policy, own_file: Path) -> Outcome:
    system_files = [layer.document.path for layer in policy.layers if layer.is_system]
    signers = [_signer(signer, layer, policy) for layer in policy.layers for signer in layer.signers]
    rules = [rule for layer in policy.layers for rule in _rules(layer)]

    lines = [f"system policy: {file}" for file in system_files]
    lines += [f"policy: {own_file}", f"threshold: {policy.threshold}"]
    lines += [_signer_line(signer) for signer in signers] or ["no key is trusted"]
    catalogs = [layer.catalog for layer in policy.layers if layer.catalog is not None]
    lines += [f"catalog {each.source}: signed by {each.signer_id}  [{each.file}]" for each in catalogs]
    lines += [f"{rule['rule']}: {describe(rule['value'])}  [{rule['file']}:{rule['line']}]" for rule in rules]
    data = {
        "policy": str(own_file),
        "systemPolicies": system_files,
        "threshold": policy.threshold,
        "keys": [signer for signer in signers if "fingerprint" in signer],
        "identities": [signer for signer in signers if "identity" in signer],
        **{name: _merged(name, policy) for name in _RULE_TABLES},
        "catalogs": [{"source": each.source, "signer": each.signer_id, "file": each.file} for each in catalogs],
        "rules": rules,
    }
    return Outcome(lines, data)


def _signer(signer: Trusted, layer: Layer, policy: Policy) -> JsonObject:
    if isinstance(signer.verifier, KeyVerifier):
        party = Party(signer.verifier.key.fingerprint)
        who = {"fingerprint": party.fingerprint}
    else:
        table = layer.table("identities")[signer.name]
        party = Party.of_identity(table["identity"], table["issuer"])
        who = {"identity": table["identity"], "issuer": table["issuer"], "trustedRoot": table.get("trusted_root")}
    return {
        "name": signer.name,
        **who,
        "applications": list(signer.applications),
        "revoked": any(is_revoked(party, other) for other in policy.layers),
        "excluded": _is_ignored(party, layer, policy),
        "upgrades": signer.upgrades,
        "role": signer.role,
        "file": layer.document.path,
        "line": layer.document.line(signer.table, signer.name),
    }


def _is_ignored(party: Party, layer: Layer, policy: Policy) -> bool:
    """Whether an earlier file decides about this signer, or an exclusive one leaves it out."""
    naming = [other for other in policy.layers if any(entry.verifier.names(party) for entry in other.signers)]
    if naming and naming[0] is not layer:
        return True
    return any(other.is_exclusive and other not in naming for other in policy.layers)


def _signer_line(signer: JsonObject) -> str:
    if "fingerprint" in signer:
        who = f"key {signer['name']}: {signer['fingerprint']}"
    else:
        who = f"identity {signer['name']}: {signer['identity']} from {signer['issuer']}"
    if signer["revoked"]:
        trust = "REVOKED"
    elif signer["excluded"]:
        trust = "IGNORED, as another file decides"
    elif signer["role"] == "approve":
        trust = f"approves {describe(signer['applications'])}"
    else:
        trust = f"for {describe(signer['applications'])} (upgrades: {signer['upgrades']})"
    return f"{who} {trust}  [{signer['file']}:{signer['line']}]"


def _rules(layer: Layer) -> Iterator[JsonObject]:
    document = layer.document
    values = {(key,): document.data[key] for key in ("threshold", "exclusive") if key in document.data}
    in_tables = {(name, key): value for name in _RULE_TABLES for key, value in layer.table(name).items()}
    for pointer, value in (*values.items(), *in_tables.items()):
        yield {"rule": ".".join(pointer), "value": value, "file": document.path, "line": document.line(*pointer)}


def _merged(name: str, policy: Policy) -> JsonObject:
    """Revocations add up. Of a rule that several layers have, all apply, and this gives the first."""
    merged: JsonObject = {}
    for layer in policy.layers:
        for key, value in layer.table(name).items():
            if name == "revoked":
                merged[key] = [*merged.get(key, ()), *value]
            else:
                merged.setdefault(key, value)
    return merged
