"""Where a marketplace's remote entry leads. Its author chose that, so it is held to more than what a user types."""

from dataclasses import replace
from urllib.parse import urlsplit

from agentpack.builder.marketplace import Entry
from agentpack.core.errors import CheckFailed, UsageError
from agentpack.core.jsondata import JsonObject, as_object
from agentpack.frameworks.parts import quoted
from agentpack.upstream.address import Address, checked_path, checked_ref, is_server_url, parse_address
from agentpack.upstream.origin import COMMIT


def address_of(entry: Entry, marketplace: Address) -> Address:
    source = entry.data["source"]
    members = {"url": source} if isinstance(source, str) else as_object(source)
    try:
        address = parse_address(_text(members, "url") or _text(members, "repo"))
        if address is None or address.kind != "git":
            raise _refused(entry, "its source is not a git repository")
        if not _may_follow(address, marketplace):
            raise _refused(entry, "its source is not an https or ssh URL without a password")
        commit = _text(members, "sha").lower()
        if commit and not COMMIT.fullmatch(commit):
            raise _refused(entry, 'its "sha" is not the full name of a commit')
        ref = checked_ref(commit or _text(members, "ref") or address.ref)
        return replace(address, ref=ref, path=checked_path(_text(members, "path") or address.path))
    except UsageError as problem:
        raise _refused(entry, problem.findings[0].message) from None


def _may_follow(address: Address, marketplace: Address) -> bool:
    if not is_server_url(address.location) or address.login is not None:
        return False
    # Plain HTTP leads only to the server that the user named.
    is_plain = address.location.startswith("http://")
    return not is_plain or marketplace.location.startswith(f"http://{urlsplit(address.location).netloc}/")


def _text(members: JsonObject, key: str) -> str:
    value = members.get(key)
    return value if isinstance(value, str) else ""


def _refused(entry: Entry, reason: str) -> CheckFailed:
    message = f"the entry {quoted(entry.name)} cannot be followed: {reason}"
    hint = "if you trust the plugin's repository, name that yourself"
    return CheckFailed.of("source-invalid", message, path=entry.file, line=entry.line, hint=hint)
