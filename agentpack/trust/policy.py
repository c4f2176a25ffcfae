"""The trust policy as a whole: the system's files, then the user's, then what their catalogs revoke. All apply."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from agentpack.core.context import PathLike
from agentpack.core.errors import UsageError
from agentpack.core.paths import is_safe_id
from agentpack.core.reading import read_given, read_limited
from agentpack.trust.catalog_copies import revocation_layers
from agentpack.trust.keys import KeySource, load_public_key
from agentpack.trust.methods.key import KeyVerifier
from agentpack.trust.policy_file import Followed, Layer, Trusted, parse_layer
from agentpack.trust.system_policy import read_system_layers


class Policy(NamedTuple):
    # The system's first.
    layers: tuple[Layer, ...] = ()
    # From `--key`, or from a project. If there are any, no other signer counts as a publisher.
    only: tuple[Trusted, ...] = ()
    # The one application id that is wanted, from `--app`.
    application: str | None = None
    # A reviewer has to verify a release before it has the approval that the policy requires.
    is_for_review: bool = False
    # The system's first. What they revoke is among the layers.
    catalogs: tuple[Followed, ...] = ()

    def with_layer(self, layer: Layer) -> "Policy":
        """In place of any that was read from the same file."""
        others = (other for other in self.layers if other.document.path != layer.document.path)
        return self._replace(layers=(*others, layer))

    @property
    def signers(self) -> tuple[Trusted, ...]:
        return *(signer for layer in self.layers for signer in layer.signers), *self.only

    @property
    def threshold(self) -> int:
        return max((layer.threshold for layer in self.layers), default=1)

    @property
    def has_reviewers(self) -> bool:
        return any(signer.role == "approve" for signer in self.signers)

    @property
    def requires_approval(self) -> bool:
        return any(layer.requires_approval for layer in self.layers)

    @property
    def has_revocations(self) -> bool:
        return any(any(layer.table("revoked").values()) for layer in self.layers)

    @property
    def limits_grants(self) -> bool:
        """Whether a ceiling is about what the release's files grant."""
        return any(key in layer.table("ceilings") for layer in self.layers for key in ("egress", "deny", "mcp_servers"))


def user_policy_path() -> Path:
    folder = os.environ.get("AGENTPACK_HOME") or user_config_path("agentpack", appauthor=False)
    return Path(folder, "trust.toml")


def choose_policy(keys: Sequence[KeySource], path: PathLike | None, application: str | None = None) -> Policy:
    """The system's policy, and under it the given keys, or the given file, or else the user's own policy."""
    if application is not None and not is_safe_id(application):
        raise UsageError.of("usage", "--app is one application id, such as com.example.notes")
    sources = [keys] if isinstance(keys, str | os.PathLike) else keys
    if sources and path is not None:
        raise UsageError.of("usage", "give keys or a policy, not both", hint="add the key with `agentpack trust add`")
    system = read_system_layers()
    own = _read_own_layers(path)
    followed = [layer.catalog for layer in (*system, *own) if layer.catalog is not None]
    catalogs = {(catalog.source, catalog.signer_id): catalog for catalog in followed}
    if sources:
        own = tuple(map(revocations_only, own))
    policy = Policy((*system, *own), _named_keys(sources), application, catalogs=tuple(catalogs.values()))
    for catalog in policy.catalogs:
        for layer in revocation_layers(user_policy_path().parent, catalog):
            policy = policy.with_layer(layer)
    return policy


def _read_own_layers(path: PathLike | None) -> tuple[Layer, ...]:
    file = user_policy_path() if path is None else Path(path)
    if path is None and not os.path.lexists(file):
        return ()
    read = read_limited if path is None else read_given
    return (parse_layer(str(file), read(file)),)


def revocations_only(layer: Layer) -> Layer:
    """Naming a key on the command line does not undo having revoked it."""
    document = replace(layer.document, data={"revoked": layer.table("revoked")})
    document.lines = layer.document.lines
    return Layer(document)


def _named_keys(sources: Sequence[KeySource]) -> tuple[Trusted, ...]:
    by_fingerprint = {}
    for source in sources:
        key = load_public_key(source)
        by_fingerprint[key.fingerprint] = Trusted(os.fspath(source), KeyVerifier(key))
    return tuple(by_fingerprint.values())
