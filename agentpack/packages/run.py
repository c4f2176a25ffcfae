"""One command's turn in a scope: its options, and what the project wants, pins and owns when it starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from agentpack.core.about import PACKAGE_LOCK_PATH, SETTINGS_PATH
from agentpack.core.context import Context
from agentpack.core.errors import AgentpackError, CheckFailed, UsageError
from agentpack.packages.fetching import Fetcher
from agentpack.packages.gate import Review
from agentpack.packages.lock import read_lock
from agentpack.packages.offers import tools_for
from agentpack.packages.preparing import Choice, Prepared, Preparer, about_package
from agentpack.packages.receipt import read_receipt
from agentpack.packages.scope import Scope
from agentpack.packages.store import Store, opened_store
from agentpack.packages.team_files import shown_path
from agentpack.packages.wanted import Wanted, read_wanted
from agentpack.trust.policy import Policy


class Options(NamedTuple):
    scope: Scope
    policy: Policy
    context: Context
    offline: bool = False
    accept_authority: bool = False
    backup_conflicts: bool = False
    # Shows one package's reviews to a person, and returns their answer.
    confirm: Callable[[Sequence[Review]], bool] | None = None


@dataclass(frozen=True)
class Renewal:
    # With any tag or digest that the user named.
    source: str | None = None
    # From `--app`.
    app_id: str | None = None


class Run:
    """One command's turn in a scope."""

    def __init__(self, options: Options, store: Store, stack: ExitStack) -> None:
        self.options, self.store, self._scope = options, store, options.scope
        self.wanted = read_wanted(self._scope)
        self.lock = read_lock(self._scope)
        self.receipt = read_receipt(self._scope)
        fetcher = Fetcher(self._scope.settings_folder, options.context, offline=options.offline)
        self.preparer = Preparer(store, fetcher, options.policy, stack)

    def prepare(
        self, wanted: Wanted, renewals: Mapping[str, Renewal], *, keeps_lock: bool = False
    ) -> dict[str, Prepared | AgentpackError]:
        """Each package that is to stay, or why it cannot be had. Those in `renewals` are looked up at their source."""
        failures = self.unlisted()
        choices = {}
        for name, package in sorted(wanted.packages.items()):
            locked = self.lock.get(name)
            try:
                tools = tools_for(package, wanted, self._scope, locked)
            except UsageError as failure:
                failures[name] = UsageError(*about_package(name, failure.findings))
                continue
            renewal = renewals.get(name, Renewal())
            choice = Choice(package._replace(tools=tools), locked, renewal.source, renewal.app_id)
            if keeps_lock and not (choice.lock_holds and choice.is_placed_as_locked):
                failures[name] = _lock_outdated(name)
            else:
                choices[name] = choice
        if keeps_lock:
            failures = {name: _lock_outdated(name) for name in self.lock if name not in wanted.packages} | failures
        return {**failures, **self.preparer.prepare_all(choices)}

    def unlisted(self) -> dict[str, AgentpackError]:
        """A missing or empty `agentpack.toml` is more likely an accident than a wish to remove every package."""
        if not self.wanted.is_blank:
            return {}
        message = f"this file is missing or empty, but the lock pins {', '.join(sorted(self.lock))}"
        hint = "restore it, or name the packages to `agentpack remove`"
        failure = CheckFailed.of("settings-missing", message, path=shown_path(self._scope, SETTINGS_PATH), hint=hint)
        return dict.fromkeys(self.lock, failure)


def _lock_outdated(name: str) -> AgentpackError:
    message, hint = f"{name} is not pinned as agentpack.toml asks", "run `agentpack install`, and commit the lock"
    return CheckFailed.of("lock-outdated", message, path=PACKAGE_LOCK_PATH, hint=hint)


@contextmanager
def taking_turn(options: Options, *, is_writable: bool) -> Iterator[Run]:
    with opened_store(options.scope, is_writable=is_writable) as store, ExitStack() as stack:
        yield Run(options, store, stack)
