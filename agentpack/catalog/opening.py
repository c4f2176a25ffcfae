"""Downloads a catalog, and verifies it as any release is verified."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from agentpack.bundle.sinks import Extractor
from agentpack.catalog.contents import CATALOG_ID, CATALOG_PATH, Catalog, number_in, parse_catalog
from agentpack.core import limits
from agentpack.core.context import Context
from agentpack.core.errors import CheckFailed
from agentpack.core.reading import read_limited
from agentpack.registry.published import Published
from agentpack.sources.opening import open_verified
from agentpack.sources.source import RegistrySource
from agentpack.trust.policy import Policy, revocations_only
from agentpack.trust.policy_file import Layer, Trusted


def open_catalog(
    published: Published, signer: Trusted, layers: Sequence[Layer], context: Context
) -> tuple[int, Catalog]:
    """Its number and its content. Of the `layers`, only revocations count: their other rules are for packages."""
    policy = Policy(tuple(map(revocations_only, layers)), only=(signer,), application=CATALOG_ID)
    with tempfile.TemporaryDirectory() as staging, tempfile.TemporaryDirectory() as files:
        source = RegistrySource(published, context, Path(staging))
        with open_verified(source, policy, Extractor(Path(files))) as release:
            if CATALOG_PATH not in release.contents.lock.files:
                raise CheckFailed.of("catalog-invalid", f"this release has no {CATALOG_PATH}", path=source.name)
            content = read_limited(Path(files, CATALOG_PATH), limits.CATALOG_BYTES)
            version = release.contents.record.facts.application.version
    return number_in(version), parse_catalog(source.name, content)
