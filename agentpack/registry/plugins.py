"""Resolves a plugin's OCI source to a version and a manifest digest."""

from pathlib import Path

from agentpack.core.context import Context
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed
from agentpack.core.ranges import satisfies
from agentpack.core.versions import is_version, is_version_tag, version_in
from agentpack.registry.connect import open_store
from agentpack.registry.published import tag_in_range
from agentpack.registry.reference import looks_like_reference, parse_reference


def resolve_plugin(source: str, wanted: str | None, root: Path, context: Context) -> tuple[str | None, str] | None:
    """`None` if `source` is no OCI reference."""
    if not looks_like_reference(source):
        return None
    reference = parse_reference(source)
    if reference.host is None:
        reference = reference._replace(repository=str(root / reference.repository))
    store, tag = open_store(reference, context), reference.tag
    if tag is None and reference.digest is None:
        tag = tag_in_range(store, store.tags(), wanted)
        if tag is None:
            raise CheckFailed.of("plugin-unresolved", f'no tag is in the range "{wanted or "*"}"')
    elif tag and wanted and is_version_tag(tag) and not satisfies(tag, wanted):
        raise CheckFailed.of("plugin-unresolved", f'the tag {tag} is not in the range "{wanted}"')
    manifest = store.get_manifest(reference.digest or tag or "")
    if manifest is None:
        raise CheckFailed.of("plugin-unresolved", "the registry does not have it")
    is_from_range = reference.tag is None
    if tag and (is_version_tag(tag) or (is_from_range and is_version(tag))):
        return version_in(tag), digest_of(manifest)
    return wanted or tag, digest_of(manifest)
