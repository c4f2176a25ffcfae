"""One command's turn in a scope: its options, and what the project wants, pins and owns when it starts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from agentpack.catalog.following import Catalogs, Refresh, consult
from agentpack.core.about import SETTINGS_PATH
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, CheckFailed
from agentpack.core.findings import Finding
from agentpack.installer.gate import Consent
from agentpack.installer.store import Store, opened_store
from agentpack.packages.baselines import Baselines
from agentpack.packages.fetcher import Fetcher
from agentpack.packages.lock import LockedPackage, read_lock
from agentpack.packages.merging import finish_merge
from agentpack.packages.receipt import Receipt, read_receipt
from agentpack.packages.releases import Releases
from agentpack.packages.scope import Scope
from agentpack.packages.team_files import shown_path
from agentpack.packages.tool_folders import Move, find_move
from agentpack.packages.unsigned_sources import UnsignedSources
from agentpack.packages.wanted import Wanted, read_wanted
from agentpack.trust.policy import Policy
from agentpack.upstream.packages import Chooser


@dataclass(frozen=True)
class Options:
    scope: Scope
    policy: Policy
    context: Context
    consent: Consent = field(default_factory=Consent)
    offline: bool = False
    # These ask a person for one of a source's plugins, and for some of the agent tools.
    choose_plugin: Chooser | None = None
    choose_tools: Callable[[Sequence[str]], Sequence[str]] | None = None
    # Empty until `with_catalogs` has asked them.
    catalogs: Catalogs = field(default_factory=lambda: Catalogs(Policy()))


def with_catalogs(options: Options, refresh: Refresh) -> Options:
    catalogs = consult(options.policy, options.context, "never" if options.offline else refresh)
    return replace(options, policy=catalogs.policy, catalogs=catalogs)


@dataclass(frozen=True)
class Session:
    scope: Scope
    consent: Consent
    store: Store
    releases: Releases
    baselines: Baselines
    wanted: Wanted
    lock: dict[str, LockedPackage]
    # Without what lies in a folder that its tool has left, which is the `move`'s to clear.
    receipt: Receipt
    move: Move
    # What was done before the files were read.
    notes: Sequence[Finding] = ()
    keeps_lock: bool = False
    # While a catalog has lapsed, only what the lock pins is installed.
    lapses: Sequence[Finding] = ()

    def unlisted(self) -> dict[str, AgentpackError]:
        """A missing or empty `agentpack.toml` is more likely an accident than a wish to remove every package."""
        if not self.wanted.is_blank:
            return {}
        message = f"this file is missing or empty, but the lock pins {', '.join(sorted(self.lock))}"
        hint = "restore it, or name the packages to `agentpack remove`"
        failure = CheckFailed.of("settings-missing", message, path=shown_path(self.scope, SETTINGS_PATH), hint=hint)
        return dict.fromkeys(self.lock, failure)

    def require_unedited(self) -> None:
        """A download or a question can take long enough for someone to save an edit."""
        if read_wanted(self.scope).content != self.wanted.content or read_lock(self.scope) != self.lock:
            message = "agentpack.toml or its lock changed while this ran"
            raise CheckFailed.of("conflict", message, hint="run the command again")


@contextmanager
def open_session(
    options: Options, *, is_writable: bool, merges: bool = False, keeps_lock: bool = False
) -> Iterator[Session]:
    scope = options.scope
    with opened_store(scope.store, scope.root, is_writable=is_writable) as store, ExitStack() as stack:
        notes = finish_merge(scope, may_change_lock=not keeps_lock) if merges else []
        wanted, lock, move = read_wanted(scope), read_lock(scope), find_move(scope, read_receipt(scope))
        receipt = move.staying
        fetcher = Fetcher(scope.settings_folder, options.context, offline=options.offline)
        unsigned = UnsignedSources(scope, options.context, options.offline)
        releases = Releases(store, fetcher, unsigned, options.policy, stack)
        baselines = Baselines(scope, releases, lock, receipt, wanted.packages)
        consent, lapses = options.consent, options.catalogs.lapses
        yield Session(
            scope, consent, store, releases, baselines, wanted, lock, receipt, move, notes, keeps_lock, lapses
        )
        releases.trim_cache(lock.values())
