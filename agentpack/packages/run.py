"""One command's turn in a scope: its options, and what the project wants, pins and owns when it starts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from agentpack.core.about import PACKAGE_LOCK_PATH
from agentpack.core.context import Context
from agentpack.core.errors import raise_on_errors
from agentpack.core.findings import error
from agentpack.core.tuples import NamedTuple
from agentpack.packages.fetching import Fetcher
from agentpack.packages.lock import read_lock
from agentpack.packages.offers import tools_for
from agentpack.packages.preparing import Choice, Preparer
from agentpack.packages.receipt import read_receipt
from agentpack.packages.scope import Scope
from agentpack.packages.store import Store, opened_store
from agentpack.packages.wanted import Wanted, read_wanted
from agentpack.trust.policy import Policy


class Options(NamedTuple):
    scope: Scope
    policy: Policy
    context: Context
    offline: bool = False
    accept_authority: bool = False
    backup_conflicts: bool = False
    # Shows the lines to a person, and returns their answer.
    confirm: Callable[[Sequence[str]], bool] | None = None


class Run:
    """One command's turn in a scope."""

    def __init__(self, options: Options, store: Store, stack: ExitStack) -> None:
        self.options, self.store, self._scope = options, store, options.scope
        self.wanted = read_wanted(self._scope)
        self.lock = read_lock(self._scope)
        self.receipt = read_receipt(self._scope)
        fetcher = Fetcher(self._scope.settings_folder, options.context, offline=options.offline)
        self.preparer = Preparer(store, fetcher, options.policy, stack)

    def choices(self, wanted: Wanted) -> dict[str, Choice]:
        choices = {}
        for name, package in sorted(wanted.packages.items()):
            locked = self.lock.get(name)
            choices[name] = Choice(package._replace(tools=tools_for(package, wanted, self._scope, locked)), locked)
        return choices

    def require_current_lock(self) -> None:
        stale = [
            name
            for name, choice in self.choices(self.wanted).items()
            if not (choice.lock_holds and choice.is_placed_as_locked)
        ]
        stale += [name for name in self.lock if name not in self.wanted.packages]
        message, hint = "{} is not pinned as agentpack.toml asks", "run `agentpack install`, and commit the lock"
        raise_on_errors(
            error("lock-outdated", message.format(name), path=PACKAGE_LOCK_PATH, hint=hint) for name in stale
        )


@contextmanager
def taking_turn(options: Options, *, is_writable: bool) -> Iterator[Run]:
    with opened_store(options.scope, is_writable=is_writable) as store, ExitStack() as stack:
        yield Run(options, store, stack)
