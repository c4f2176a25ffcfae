"""What lies outside a scope, and can hide what was placed in it or keep that from loading."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from agentpack.core.documents import read_document
from agentpack.core.errors import CheckFailed
from agentpack.core.findings import Finding, warning
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.frameworks.parts import SKILL_FILE, quoted
from agentpack.frameworks.placement import Placement, Site


@dataclass(frozen=True)
class Surroundings:
    site: Site
    home: str
    # Usual path from the home folder -> where it really is.
    relocations: Mapping[str, str]
    # It takes an absolute path.
    read: Callable[[str], bytes | None]

    def in_home(self, path: str) -> str:
        for usual, real in self.relocations.items():
            if f"{path}/".startswith(f"{usual}/"):
                return real + path.removeprefix(usual)
        return f"{self.home.rstrip('/')}/{path}"

    def settings(self, path: str) -> JsonObject:
        """Empty if the file is missing or broken, which is for its own tool to report."""
        content = self.read(path)
        try:
            return as_object(read_document(path, content).data) if content else {}
        except CheckFailed:
            return {}


def namesake_folders(
    placement: Placement, around: Surroundings, folder: str, signs: tuple[str, ...] = (SKILL_FILE,)
) -> Iterator[Finding]:
    """`folder` has the same path in a project and at home. A file of `signs` shows that something is there."""
    for link in placement.links:
        if link.path.rpartition("/")[0] == folder:
            own = around.in_home(link.path)
            if any(around.read(f"{own}/{sign}") is not None for sign in signs):
                yield shadowed(placement, link.path, link.path.rpartition("/")[2], own)


def namesake_entries(placement: Placement, around: Surroundings, file: str, key: str) -> Iterator[Finding]:
    """`file` is the user's own, in which `key` lists servers."""
    ours = [setting for setting in placement.settings if setting.key[:-1] == (key,)]
    theirs = as_object(around.settings(around.in_home(file)).get(key)) if ours else {}
    for setting in ours:
        if setting.key[-1] in theirs:
            yield shadowed(placement, setting.file, setting.key[-1], around.in_home(file))


def shadowed(placement: Placement, path: str, name: str, own: str) -> Finding:
    message = f"{quoted(name)} of {placement.package} has the same name as your own in {own}"
    hint = "remove or rename one of the two, or the tool may load only yours, or mix them"
    return warning("install-shadowed", message, path=path, hint=hint)


def not_loaded(placement: Placement, what: str, cause: str, hint: str) -> Finding:
    message = f"{placement.tool} will not load the {what} of {placement.package}, because {cause}"
    return warning("install-not-loaded", message, hint=hint)
