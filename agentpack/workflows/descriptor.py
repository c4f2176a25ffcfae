"""`descriptor bind` and `descriptor card`."""

import re
from contextlib import suppress
from pathlib import Path

from agentpack.core.about import DESCRIPTOR_PATH
from agentpack.core.atomic import write_atomically
from agentpack.core.digests import digest_of
from agentpack.core.errors import CheckFailed, UsageError, raise_on_errors
from agentpack.core.findings import Finding
from agentpack.core.jsondata import JsonObject, dig, pretty
from agentpack.core.reading import read_limited
from agentpack.core.tree import Tree
from agentpack.manifests import descriptor
from agentpack.manifests.a2a_card import project_card
from agentpack.manifests.formats import INPUTS, load_manifest
from agentpack.trust.keys import SigningKey


def bind(path: Path, key: SigningKey, handle: str | None) -> descriptor.Descriptor:
    public = key.public.ed25519_bytes()
    if public is None:
        raise UsageError.of(
            "key-invalid", "a descriptor's subject is an Ed25519 key", hint="`agentpack keygen` makes one"
        )
    file = _locate(path)
    bound = descriptor.bind(_load(file, check_signature=False), public, key.sign, handle)
    content = pretty(bound)
    raise_on_errors(descriptor.validate_descriptor(str(file), content)[1])
    write_atomically(file.resolve(), content)
    return descriptor.Descriptor(str(file), digest_of(content), bound)


def card(path: Path, url: str, name: str | None) -> tuple[JsonObject, list[Finding]]:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url):
        raise UsageError.of("usage", "--url must be an http(s) URL with no user or password")
    file = _locate(path)
    loaded = _load(file, check_signature=True)
    fallback = dig(loaded.data, "subject", "handle") or file.resolve().parent.name
    return project_card(loaded, name or _application_name(file.parent) or fallback, url)


def _locate(path: Path) -> Path:
    file = path / DESCRIPTOR_PATH if path.is_dir() else path
    if not file.exists():
        raise CheckFailed.of(
            "descriptor-missing", "there is no descriptor", path=str(file), hint="`agentpack init` drafts one"
        )
    return file


def _load(file: Path, *, check_signature: bool) -> descriptor.Descriptor:
    loaded, findings = descriptor.validate_descriptor(str(file), read_limited(file), check_signature=check_signature)
    raise_on_errors(findings)
    assert loaded is not None
    return loaded


def _application_name(folder: Path) -> str | None:
    tree = Tree([name for name in INPUTS if (folder / name).is_file()], {}, lambda name: read_limited(folder / name))
    with suppress(CheckFailed):
        return str(load_manifest(tree).application["name"])
    return None
