"""Each listed package is looked at first, to learn which copies are unedited. Then all go the way of any `add`."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from agentpack.bundle.sinks import Extractor
from agentpack.core.context import PathLike
from agentpack.core.errors import AgentpackError, CheckFailed, UsageError, disk_errors
from agentpack.core.findings import Finding, error, info, warning
from agentpack.frameworks.placing import tools_shown
from agentpack.packages import workflow
from agentpack.packages.addition import Addition, as_wanted, known_tools
from agentpack.packages.placements import site_of
from agentpack.packages.results import Installation
from agentpack.packages.session import Options
from agentpack.packages.takeover.copies import Copy, Replacement, find_copies
from agentpack.packages.takeover.listings import Listed, folder_name, read_listing
from agentpack.packages.unsigned_sources import UnsignedSources
from agentpack.packages.wanted import Wanted, read_wanted, with_package
from agentpack.sources.opening import open_intact
from agentpack.sources.source import TarballSource
from agentpack.upstream.address import parse_address

_SHARED_SKILLS = ".agents/skills"


def add_or_take_over(addition: Addition, from_file: PathLike | None, options: Options) -> Installation:
    """An addition with no source has an empty `reference`."""
    if bool(addition.reference) == (from_file is not None):
        raise UsageError.of("usage", "give either a source or --from FILE", hint="as in `agentpack add owner/repo`")
    if from_file is None:
        return workflow.add([addition], options)
    if addition._replace(tools=(), skills=tuple(addition.skills)) != Addition(""):
        raise UsageError.of("usage", "with --from, the file describes each package", hint="keep only --tool")
    return _take_over(Path(from_file), addition.tools, options)


def _take_over(file: Path, tools: Sequence[str], options: Options) -> Installation:
    listing = read_listing(file)
    wanted = read_wanted(options.scope)
    survey = _Survey(str(file), known_tools(tools) or _tools_served(wanted, options), wanted, options)
    for package in listing.packages:
        survey.look_at(package)
    findings = [*listing.not_taken, *survey.findings]
    if not survey.arrivals:
        raise CheckFailed(*findings)
    copies = {name: arrival.copies for name, arrival in survey.arrivals.items()}
    additions = [arrival.addition for arrival in survey.arrivals.values()]
    result = workflow.add(additions, options, Replacement(options.scope, copies).install)

    installed = [arrival for name, arrival in survey.arrivals.items() if result.outcomes.get(name) == "ready"]
    findings += [finding for arrival in installed for finding in _left_over(arrival, options)]
    if installed:
        message = "this file is unchanged, and its tool would write its own copies again"
        findings.append(info("files-kept", message, path=str(file), hint="delete what agentpack now has from it"))
    return replace(result, findings=(*result.findings, *findings))


@dataclass(frozen=True)
class _Arrival:
    listed: Listed
    addition: Addition
    # Unedited, all of them.
    copies: Sequence[Copy]


class _Survey:
    def __init__(self, file: str, tools: Sequence[str], wanted: Wanted, options: Options) -> None:
        self.arrivals: dict[str, _Arrival] = {}
        self.findings: list[Finding] = []
        self._file, self._tools, self._wanted, self._options = file, tools, wanted, options

    def look_at(self, listed: Listed) -> None:
        try:
            with disk_errors():
                self._take(self._without_missing_skills(listed))
        except AgentpackError as failure:
            for reason in failure.findings:
                if reason.severity == "error":
                    self._leave(listed, reason)

    def _take(self, listed: Listed) -> None:
        package, renewal = as_wanted(self._addition(listed), self._wanted, self._options)
        if package.name in self.arrivals:
            hint = "add it yourself, with another --name"
            raise UsageError.of("usage", f"an earlier entry is the package {package.name} too", hint=hint)
        assert renewal.found is not None
        scope, context = self._options.scope, self._options.context
        with ExitStack() as stack:
            built = stack.enter_context(UnsignedSources(scope, context).open_built(renewal.found.origin))
            sink = Extractor(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            release = stack.enter_context(open_intact(TarballSource(built.bundle, context), sink))
            copies = find_copies(listed, release.contents, scope)

        edited = [copy for copy in copies if not copy.is_unedited and copy.skill is not None]
        for copy in edited:
            taken_out = f'the skill "{copy.skill}"' if listed.skills else f"the package {package.name}"
            message = f"this copy was edited, or nothing shows that it was not, so {taken_out} is not taken over"
            hint = "keep it as your own, or move it away and run this again"
            self.findings.append(error("not-taken", message, path=copy.path, hint=hint))
        staying = {copy.skill for copy in edited}
        skills = tuple(skill for skill in listed.skills if folder_name(skill) not in staying)
        if edited and not skills:
            return
        addition = self._addition(replace(listed, skills=skills))._replace(name=package.name, tools=package.tools or ())
        unedited = [copy for copy in copies if copy.is_unedited and copy.skill not in staying]
        self.arrivals[package.name] = _Arrival(listed, addition, unedited)
        self._wanted = with_package(self._wanted, package)
        # The tools are asked for only once.
        self._tools = addition.tools

    def _without_missing_skills(self, listed: Listed) -> Listed:
        """A skill that its source has dropped stops no other."""
        if len(listed.skills) < 2 or self._missing(listed) is None:
            return listed
        each = {skill: self._missing(replace(listed, skills=(skill,))) for skill in listed.skills}
        present = tuple(skill for skill, missing in each.items() if missing is None)
        if not present:
            return listed
        for skill, missing in each.items():
            if missing is not None:
                self._leave(replace(listed, skills=(skill,)), missing)
        return replace(listed, skills=present)

    def _missing(self, listed: Listed) -> Finding | None:
        try:
            as_wanted(self._addition(listed), self._wanted, self._options)
        except CheckFailed as failure:
            if failure.findings[0].code != "skill-unknown":
                raise
            return failure.findings[0]
        return None

    def _addition(self, listed: Listed) -> Addition:
        address = parse_address(listed.source)
        if address is None:
            raise UsageError.of("source-invalid", "its source is not the address of a git repository")
        # Both tools follow the default branch, where `add` would go back to the newest version tag.
        is_open = address.kind == "git" and not (listed.ref or listed.version or address.ref)
        ref = "HEAD" if is_open else listed.ref
        return Addition(
            listed.source, listed.version, tools=self._tools, skills=listed.skills, ref=ref, path=listed.path
        )

    def _leave(self, listed: Listed, reason: Finding) -> None:
        """The source is not repeated, because it may hold a password."""
        what = ", ".join(listed.skills) or "this package"
        place = f"{reason.path}: " if reason.path else ""
        message = f"{what} cannot be taken over: {place}{reason.message}"
        self.findings.append(error("not-taken", message, path=self._file, line=listed.line, hint=reason.hint))


def _tools_served(wanted: Wanted, options: Options) -> tuple[str, ...]:
    """Every tool but Claude Code reads the shared folder, and may leave no other sign. Codex stands for them."""
    site = site_of(options.scope)
    shown = tools_shown(site)
    if wanted.tools is None and set(shown) <= {"claude-code"} and site.exists(_SHARED_SKILLS):
        return (*shown, "codex")
    return ()


def _left_over(arrival: _Arrival, options: Options) -> Iterator[Finding]:
    """The other tool's files that nothing took the place of, with each skill's folder as one."""
    root, store = options.scope.root, options.scope.store
    skills = [copy.path for copy in arrival.copies if copy.skill is not None]
    others = [path for path in arrival.listed.file_hashes if "/skills/" not in path]
    for path in (*skills, *others):
        if os.path.lexists(root / path) and not Path(os.path.realpath(root / path)).is_relative_to(store):
            message = f"the other tool's copy from {arrival.addition.name} is still here"
            yield warning("files-kept", message, path=path, hint="delete it, unless a tool of yours needs it")
