"""The policy for one package: the system's and the user's, narrowed to the signer that the project records."""

from functools import partial

from agentpack.packages.wanted import WantedPackage
from agentpack.trust.identity_patterns import may_overlap
from agentpack.trust.keys import parse_public_key
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.methods.interfaces import Party, Verifier
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.parties import is_revoked
from agentpack.trust.policy import Policy, revocations_only, user_policy_path
from agentpack.trust.policy_file import Trusted
from agentpack.trust.trusted_roots import read_public_root


def policy_for(package: WantedPackage, policy: Policy) -> Policy:
    """A project's signer never widens what a policy file says of that signer, and never helps to meet a threshold."""
    if policy.threshold > 1:
        return policy
    recorded = _recorded_signers(package, policy)
    if _is_retired(recorded, policy):
        # The recorded one stays, so that a release with no other signature is refused for the true reason.
        return policy._replace(only=(*policy.signers, *recorded))
    return policy._replace(only=recorded or policy.only)


def why_signer_is_unused(package: WantedPackage, policy: Policy) -> str | None:
    """Why the policy's own signers take the place of the one that the project records, if they do."""
    recorded = _recorded_signers(package, policy)
    if recorded and policy.threshold > 1:
        return "your policy has a threshold of its own signers"
    if _is_retired(recorded, policy):
        return "your policy is exclusive and does not trust it, so its own signers count"
    return None


def _is_retired(recorded: tuple[Trusted, ...], policy: Policy) -> bool:
    """Whether an exclusive policy omits or revokes that signer, as after a key's rotation."""
    exclusive = [layer for layer in policy.layers if layer.is_exclusive]
    if not recorded or not exclusive:
        return False
    verifier = recorded[0].verifier
    if any(is_revoked(_party(verifier), layer) for layer in policy.layers):
        return True
    return not all(any(_may_be_one(verifier, entry.verifier) for entry in layer.signers) for layer in exclusive)


def _party(verifier: Verifier) -> Party:
    if isinstance(verifier, IdentityVerifier):
        return Party.of_identity(verifier.pattern, verifier.issuer)
    assert isinstance(verifier, KeyVerifier)
    return Party(verifier.key.fingerprint)


def _may_be_one(recorded: Verifier, listed: Verifier) -> bool:
    if isinstance(recorded, IdentityVerifier) and isinstance(listed, IdentityVerifier):
        return recorded.issuer == listed.issuer and may_overlap(recorded.pattern, listed.pattern)
    return listed.names(_party(recorded))


def _recorded_signers(package: WantedPackage, policy: Policy) -> tuple[Trusted, ...]:
    """None, a key, or one identity under each of its roots."""
    if package.public_key is not None:
        name = f"packages.{package.name}.public_key"
        key = parse_public_key(name, package.public_key.strip())
        return (Trusted(name, KeyVerifier(key)),)
    if package.identity is not None and package.issuer is not None:
        return _identity(package, package.identity, package.issuer, policy)
    return ()


def policy_for_plugins(policy: Policy) -> Policy:
    """A plugin needs neither a threshold nor an approval of its own, so one signer who is still trusted is enough."""
    layers = tuple(revocations_only(layer)._replace(signers=layer.signers) for layer in policy.layers)
    return Policy(layers)


def _identity(package: WantedPackage, pattern: str, issuer: str, policy: Policy) -> tuple[Trusted, ...]:
    """Under the recorded root. Without one, under those that the policy has for that issuer, or else the public one."""

    verifiers = [signer.verifier for signer in policy.signers]
    roots = [known.root for known in verifiers if isinstance(known, IdentityVerifier) and known.issuer == issuer]
    if package.trusted_root is not None:
        roots = [partial(str, package.trusted_root)]
    elif not roots:
        roots = [partial(read_public_root, user_policy_path().parent)]
    name = f"packages.{package.name}.identity"
    return tuple(Trusted(name, IdentityVerifier(pattern, issuer, root)) for root in roots)
