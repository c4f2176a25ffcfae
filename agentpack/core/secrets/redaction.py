"""Hides the secrets in text. No line end is hidden, and nothing that a shell would run."""

import re
from collections.abc import Iterable, Iterator

from agentpack.core.searching import Literals
from agentpack.core.secrets import places
from agentpack.core.secrets.encoded import encoded_secrets
from agentpack.core.secrets.evidence import Secret
from agentpack.core.secrets.known import known_secrets
from agentpack.core.secrets.private_keys import key_lines
from agentpack.core.secrets.values import Secrecy, is_opaque, is_stand_in, starts_with_stand_in

REDACTED = "[redacted]"

_PLACES = Literals(places.place_markers())
# A user's name can be a token too. Without the characters that end a URL's host or a shell's word.
_URL_USERINFO = re.compile(rb"(?<=://)[^/\s\0?#\\;|$`&<>()\"]+(?=@)")
_PROGRAM_FOLDER = re.compile(rb"\A(?:/usr)?/bin/")


def redact(text: str, path: str = "") -> str:
    """`path` names the file that holds the text, if one does."""
    data = text.encode(errors="surrogatepass")
    placed = places.placed_secrets(data, _PLACES.find(data), path, Secrecy.POSSIBLE)
    logins = (login.span() for login in _URL_USERINFO.finditer(data))
    return _hidden(data, [*_spans([*known_secrets(data), *encoded_secrets(data), *placed]), *key_lines(data), *logins])


def hide_tokens(text: str) -> str:
    """Only those of known shapes, for text that programs read."""
    data = text.encode(errors="surrogatepass")
    return _hidden(data, _spans(known_secrets(data)))


def without_login(word: str) -> str:
    """For a word that no shell reads, so that a password's `&` or `;` cannot start a command."""
    data = word.encode(errors="surrogatepass")
    login = places.URL_LOGIN.search(data)
    if login is None or starts_with_stand_in(login["value"].decode(errors="replace")) or len(word.split()) > 1:
        return word
    return _hidden(data, [login.span("value")])


def without_printed(command: str) -> str:
    """For a whole command, shown apart from its setting's name. If it only prints a random word, that is hidden."""
    data = command.encode(errors="surrogatepass")
    program = _PROGRAM_FOLDER.sub(b"", data)
    printed = places.PRINTED.fullmatch(data, len(data) - len(program), len(data.rstrip()))
    if printed is None or not is_opaque(printed["value"].decode()) or is_stand_in(printed["value"].decode()):
        return command
    return _hidden(data, [printed.span("value")])


def _spans(secrets: Iterable[Secret]) -> Iterator[tuple[int, int]]:
    for secret in secrets:
        yield from secret.parts or [(secret.start, secret.end)]


def _hidden(data: bytes, spans: Iterable[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [data[position:start], REDACTED.encode()]
        pieces.append(b"\n" * data.count(b"\n", max(start, position), end))
        position = max(position, end)
    return b"".join([*pieces, data[position:]]).decode(errors="surrogatepass")
