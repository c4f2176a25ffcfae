"""The policy for one package: the system's and the user's, narrowed to the signer that the project records."""

from functools import partial

from agentpack.packages.wanted import WantedPackage
from agentpack.trust.keys import parse_public_key
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.policy import Policy, revocations_only, user_policy_path
from agentpack.trust.policy_file import Trusted
from agentpack.trust.trusted_roots import read_public_root


def policy_for(package: WantedPackage, policy: Policy) -> Policy:
    """A project's signer never widens what a policy file says of that signer, and never helps to meet a threshold."""
    if policy.threshold > 1:
        return policy
    if package.public_key is not None:
        name = f"packages.{package.name}.public_key"
        key = parse_public_key(name, package.public_key.strip())
        return policy._replace(only=(Trusted(name, KeyVerifier(key)),))
    if package.identity is not None and package.issuer is not None:
        return policy._replace(only=_identity(package, package.identity, package.issuer, policy))
    return policy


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
