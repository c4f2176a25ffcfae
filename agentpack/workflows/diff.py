"""`diff`: what changed between two releases."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agentpack.authority.diff import Diff, compare
from agentpack.core.context import Context, PathLike
from agentpack.core.errors import disk_errors
from agentpack.core.progress import Progress
from agentpack.reports.comparison import Comparison
from agentpack.reports.viewing import WHOLE, view_both
from agentpack.trust.policy import Policy, choose_policy
from agentpack.upstream.targets import Choice


@disk_errors()
def diff(
    old: PathLike,
    new: PathLike,
    *,
    allow_new: bool = False,
    path: str | None = None,
    plugin: str | None = None,
    skills: Sequence[str] = (),
    keys: Sequence[PathLike] = (),
    policy: PathLike | None = None,
    plain_http: bool = False,
    ca_file: PathLike | None = None,
    progress: Progress | None = None,
) -> Diff:
    """Compare two releases, authority first. It decides no trust, so an unsigned release is compared too.

    Args:
        old: A tarball, an unpacked folder, a project folder or, as a `str`, a reference or `SOURCE#REF` in git.
        new: The same.
        allow_new: If `old` is a reference that does not exist, compare with nothing, so that all of `new` is added.
        path: In a source: this subfolder.
        plugin: In a source: this entry of its marketplace.
        skills: In a source of skills: only these.
        keys: Trust just these public keys, each a file or `env:NAME`. The user's revocations still apply.
        policy: Use this trust policy instead of the user's. It cannot be given with `keys`.
        plain_http: Use HTTP for a registry that is not on loopback.
        ca_file: The CA bundle to hold the registry's certificate to.
        progress: Called with a stage's name, the bytes done and the bytes in all, possibly from another thread.

    Raises:
        CheckFailed: One of the two is not intact, or is past a limit.
        UsageError: There is no such target, or a key cannot be used.
        StorageError: The registry or the disk failed, or the registry has no such release.
    """
    context = Context(plain_http=plain_http, ca_file=ca_file, progress=progress)
    trust = choose_policy(keys, policy)
    choice = Choice(path, plugin, tuple(skills))
    with open_comparison(old, new, trust, context, allow_new=allow_new, choice=choice) as compared:
        return compared.diff


@contextmanager
def open_comparison(
    old: PathLike, new: PathLike, policy: Policy, context: Context, *, allow_new: bool, choice: Choice = WHOLE
) -> Iterator[Comparison]:
    with view_both(old, new, policy, context, allow_new=allow_new, choice=choice) as (before, after):
        yield Comparison.of(before, after, compare(before, after))
