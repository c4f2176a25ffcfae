"""What a first release is compared with."""

from agentpack.authority.snapshot import Snapshot, Verdict
from agentpack.bundle.contents import Contents
from agentpack.bundle.lock import Lock
from agentpack.core.jsondata import JsonObject, dig, pick
from agentpack.core.tree import Tree
from agentpack.manifests.model import Manifest


def nothing_like(first: Snapshot) -> Snapshot:
    """The same application with no file, request or plugin, so that all that `first` holds shows as added."""
    facts = first.record.facts._replace(descriptor=None, plugins=(), requests=_least(first.record.facts.requests))
    record = first.record._replace(facts=facts)
    manifest = Manifest(facts.manifest.format, facts.manifest.path, application={}, requests={})
    contents = Contents(record, Lock({}), b"", Tree((), {}, _no_file), manifest, descriptor=None)
    return Snapshot(Verdict(False, "there is no earlier release"), record, contents=contents, is_nothing=True)


def _least(requests: JsonObject) -> JsonObject:
    """A manifest has to state a privacy domain. One instance for each person shares nothing, so it asks for nothing."""
    instances = requests.get("instances")
    if dig(instances, "privacyDomain") != "person":
        return {}
    return {"instances": pick(instances, "privacyDomain", "key")}


def _no_file(path: str) -> bytes:
    raise FileNotFoundError(path)
