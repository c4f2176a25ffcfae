"""The `mcp_servers` ceiling's patterns: each is `*`, a URL or a command line."""

import shlex
from collections.abc import Iterable, Sequence

from agentpack.trust.command_patterns import command_matches
from agentpack.trust.url_patterns import Url, parse_url, url_matches


class ServerPatterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        """Raises `ValueError`, which says what is wrong with a pattern and does not repeat it."""
        self.allows_anything = False
        self._urls: list[Url] = []
        self._commands: list[list[str]] = []
        for pattern in patterns:
            words = _words(pattern)
            if words == ["*"]:
                self.allows_anything = True
            elif "://" in words[0]:
                self._urls.append(_url(pattern))
            else:
                self._commands.append(words)

    def allows_url(self, url: str) -> bool:
        return any(url_matches(pattern, url) for pattern in self._urls)

    def allows_command(self, command: Sequence[str]) -> bool:
        return any(command_matches(pattern, command) for pattern in self._commands)


def _words(pattern: str) -> list[str]:
    try:
        words = shlex.split(pattern)
    except ValueError:
        raise ValueError("a quote is not closed, or a backslash ends the pattern") from None
    if not words:
        raise ValueError("a pattern is empty")
    return words


def _url(pattern: str) -> Url:
    url = parse_url(pattern)
    if url is None:
        raise ValueError("a URL pattern is http, https, ws or wss, with no user, fragment, space or dot segment")
    return url
