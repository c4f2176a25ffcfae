"""Pins each plugin that a manifest asks for to exact content."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from agentpack.builder.selection import Selection
from agentpack.core import git, limits
from agentpack.core.digests import digest_of_files
from agentpack.core.errors import AgentpackError, CheckFailed, StorageError
from agentpack.core.findings import Finding, error, warning
from agentpack.core.jsondata import JsonObject, pick, without_none
from agentpack.core.ranges import InvalidRange, parse_wanted, resolve_tag, satisfies
from agentpack.core.reading import digest_chunks
from agentpack.core.secrets import redact
from agentpack.core.versions import is_version
from agentpack.frameworks.native import NativeFiles
from agentpack.manifests.model import Manifest, PluginRequest

OciResolver = Callable[[PluginRequest], JsonObject | None]
"""Gives `version` and `digest` for an OCI source, and `None` for a source of another kind."""

_PLUGIN_MANIFESTS = ("plugin.json", ".claude-plugin/plugin.json")
GIT_SOURCE = re.compile(
    r"(?:git\+)?((?:https?|ssh|git|file)://[^#]+|[\w.-]+@[\w.-]+:[^#]+|[^#-][^#]*\.git)(?:#([\w@].*))?"
)


@dataclass(frozen=True)
class Pinner:
    project: Selection
    earlier: Mapping[str, JsonObject]
    # `None` keeps off the network: what is not pinned yet stays unpinned.
    resolve_oci: OciResolver | None

    def pin_all(self, manifest: Manifest) -> tuple[dict[str, JsonObject], list[Finding]]:
        pins, findings = {}, []
        for plugin in manifest.plugins:
            subject, place = f'plugin "{plugin.name}"', (manifest.path, plugin.line)
            try:
                pin = self._pin(plugin)
            except InvalidRange:
                message = f'{subject} asks for "{plugin.version}", which is not a version range'
                hint = 'write a range such as "^1.2" or ">=1.2 <2", or the name of a tag'
                findings.append(error("plugin-unresolved", message, path=place[0], line=place[1], hint=hint))
                continue
            except AgentpackError as failure:
                message = f"{subject} cannot be resolved: {failure.findings[0].message}"
                if plugin.digest is None:
                    hint = 'correct its source, or give its "digest"'
                    findings.append(error("plugin-unresolved", message, path=place[0], line=place[1], hint=hint))
                    continue
                message += "; its declared digest is taken unchecked"
                findings.append(warning("plugin-unresolved", message, path=place[0], line=place[1]))
                pin = without_none({"version": plugin.version, "digest": plugin.digest})
            if pin is not None and plugin.digest not in (None, pin["digest"]):
                message = f"{subject} declares {plugin.digest}, but its source has {pin['digest']}"
                hint = "find out why it changed before you correct the digest"
                findings.append(error("plugin-digest-mismatch", message, path=place[0], line=place[1], hint=hint))
            elif pin is not None:
                pins[plugin.name] = {"source": plugin.source, **pin}
        return pins, findings

    def _pin(self, plugin: PluginRequest) -> JsonObject | None:
        earlier = self.earlier.get(plugin.name, {})
        if earlier.get("version") != plugin.version:
            parse_wanted(plugin.version)  # Also where the source has no version to hold against it.
        path = plugin.source.removeprefix("file:")
        is_local = "://" not in plugin.source and not plugin.source.endswith(".git")
        if is_local and (path.startswith((".", "/")) or os.path.isdir(self.project.root / path)):
            return self._pin_folder(path, plugin)
        if earlier.get("source") == plugin.source and _still_fits(earlier, plugin):
            return pick(earlier, "version", "revision", "digest")
        if self.resolve_oci is None:
            return None
        if found := GIT_SOURCE.fullmatch(plugin.source):
            return self._pin_git(found[1], found[2], plugin)
        if (pin := self.resolve_oci(plugin)) is None:
            raise CheckFailed.of("plugin-unresolved", "its source is no folder, git URL or OCI reference")
        return pin

    def _pin_folder(self, path: str, plugin: PluginRequest) -> JsonObject:
        """Hashed at every build: it needs no network, and an old pin would hide an edit."""
        selection = self.project
        inside = None if path.startswith("/") else self.project.tree.resolve(path)
        if inside is None:
            selection = Selection(self.project.root / path)
        prefix = f"{inside}/" if inside else ""
        native = NativeFiles(selection.tree)
        stated_versions = (native.data(prefix + name).get("version") for name in _PLUGIN_MANIFESTS)
        version = next((version for version in stated_versions if isinstance(version, str)), None)
        if version and plugin.version and not satisfies(version, plugin.version):
            raise CheckFailed.of("plugin-unresolved", f'its folder has {version}, which is not in "{plugin.version}"')
        digest = digest_of_files(
            (
                file.path.removeprefix(prefix),
                f"link:{file.link}" if file.link else digest_chunks(file.chunks()),
                file.executable,
            )
            for file in selection.files
            if file.path.startswith(prefix)
        )
        return without_none({"version": version, "digest": digest})

    def _pin_git(self, url: str, ref: str | None, plugin: PluginRequest) -> JsonObject:
        timeout, wanted = limits.TIMEOUT.value, plugin.version
        fetched = ref or "HEAD"
        if ":" not in url:
            url = str((self.project.root / url).resolve())
        try:
            with tempfile.TemporaryDirectory() as scratch:
                clone = Path(scratch)
                git.run_git(clone, "init", "--quiet", "--bare")
                if ref is None and wanted is not None:
                    listing = git.run_git(clone, "ls-remote", "--tags", "--refs", "--", url, timeout=timeout)
                    ref = _git_tag_in_range(re.findall(r"(?m)\trefs/tags/(.+)$", listing), plugin)
                    if ref is None:
                        raise CheckFailed.of("plugin-unresolved", f'no tag is in the range "{wanted}"')
                    fetched = f"refs/tags/{ref}"
                elif ref and wanted and ref != wanted and not satisfies(without_name(ref, plugin.name), wanted):
                    raise CheckFailed.of("plugin-unresolved", f'"{ref}" is not a version in the range "{wanted}"')
                git.run_git(clone, "fetch", "--quiet", "--depth=1", "--", url, fetched, timeout=5 * timeout)
                revision = git.run_git(clone, "rev-parse", "FETCH_HEAD^{commit}").strip()
                digest = digest_of_files(_committed_files(clone, revision))
        except git.GitFailed as failure:
            hint = "check that you can reach it over https or ssh, or allow its protocol in git's protocol.NAME.allow"
            raise StorageError.of("plugin-unresolved", redact(str(failure)), hint=hint) from None
        version = wanted
        if ref and is_version(ref):
            version = ref.removeprefix("v")
        elif ref and ref != wanted and without_name(ref, plugin.name) != ref:
            version = without_name(ref, plugin.name).removeprefix("v")
        return without_none({"version": version, "revision": revision, "digest": digest})


def _git_tag_in_range(tags: list[str], plugin: PluginRequest) -> str | None:
    """Tags with the plugin's name come first, as a repository of several plugins may also have a version of its own."""
    own = {without_name(tag, plugin.name): tag for tag in tags if without_name(tag, plugin.name) != tag}
    for candidates in (own, {tag: tag for tag in tags}):
        # Nobody names a git tag after a commit, so a long number is a version here.
        found = resolve_tag(candidates, plugin.version, confirm=lambda _tag: True)
        if found is not None:
            return candidates[found]
    return None


def without_name(tag: str, name: str) -> str:
    """The version in `crm--v1.2.0`, `crm-v1.2.0`, `crm@1.2.0` or `plugins/crm/v1.2.0`. Any other tag as it is."""
    found = re.fullmatch(rf"(?:.*/)?{re.escape(name)}(?:--|[-_@/])(v[0-9]+|v?[0-9]+\..+)", tag)
    if found is None or not is_version(found[1]):
        return tag
    return found[1]


def _still_fits(pin: JsonObject, plugin: PluginRequest) -> bool:
    in_range = plugin.version is None or satisfies(pin.get("version", ""), plugin.version)
    return in_range and plugin.digest in (None, pin["digest"])


def _committed_files(clone: Path, revision: str) -> Iterable[tuple[str, str, bool]]:
    """Straight from the objects, so that no attribute, filter or line-end setting changes the digest."""
    listing = git.run_git(clone, "ls-tree", "-r", "-z", revision).split("\0")[:-1]
    with git.object_reader(clone) as read_object:
        for entry in listing:
            about, _, path = entry.partition("\t")
            mode, _, name = about.split()
            if mode == git.SUBMODULE:
                yield path, f"commit:{name}", False
            elif mode == git.LINK:
                yield path, "link:" + b"".join(read_object(name)).decode(errors="replace"), False
            else:
                yield path, digest_chunks(read_object(name)), mode == git.EXECUTABLE
