"""What a real secret looks like. Only full-length ones count: prefixes alone are everywhere in docs."""

import re
import string
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

_WORD = "[A-Za-z0-9]"
_URLSAFE = "[A-Za-z0-9_-]"

# The first row that matches names the secret, so specific rows stand before general ones.
_SHAPES = (
    ("an Anthropic key", rf"sk-ant-[a-z]+[0-9]{{2}}-{_URLSAFE}{{80,}}"),
    ("an OpenRouter key", r"sk-or-v1-[0-9a-f]{64}"),
    ("an OpenAI key", rf"sk-(?:proj|svcacct|admin|None)-{_URLSAFE}{{48,}}|sk-{_WORD}{{48,}}"),
    ("a DeepSeek key", r"sk-[0-9a-f]{32}"),
    ("a Groq key", rf"gsk_{_WORD}{{48,}}"),
    ("an xAI key", rf"xai-{_WORD}{{72,}}"),
    ("a Perplexity key", rf"pplx-{_WORD}{{48,}}"),
    ("a Replicate token", rf"r8_{_WORD}{{37}}"),
    ("an AWS access key", r"(?:AKIA|ASIA)[A-Z0-9]{16}"),
    ("an AWS secret key", r"(?i:(?:aws_)?secret_?access_?key)[\"']?[ \t]*[=:][ \t]*[\"']?[A-Za-z0-9/+]{40}"),
    ("an AWS Bedrock key", r"ABSK[A-Za-z0-9+/]{100,}"),
    ("a GitHub token", rf"gh[pousr]_{_WORD}{{36,}}|github_pat_[A-Za-z0-9_]{{80,}}"),
    ("a GitLab token", rf"gl(?:pat|dt|rt|ptt)-{_URLSAFE}{{20,}}"),
    ("a Slack token", r"xox[abceprs]-[0-9]+-[A-Za-z0-9-]{24,}|xapp-[0-9]-[A-Za-z0-9-]{40,}"),
    ("a Slack webhook", rf"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/{_WORD}{{24}}"),
    ("a Google key", rf"AIza{_URLSAFE}{{35}}|GOCSPX-{_URLSAFE}{{28}}|ya29\.{_URLSAFE}{{60,}}"),
    ("a Stripe key", rf"[sr]k_(?:live|test)_{_WORD}{{24,}}|whsec_{_WORD}{{32,}}"),
    ("an npm token", rf"npm_{_WORD}{{36}}"),
    ("a PyPI token", rf"pypi-AgE{_URLSAFE}{{60,}}"),
    ("a Hugging Face token", rf"hf_{_WORD}{{34,}}"),
    ("an NKey seed", r"S[UAONCX][A-Z2-7]{56}"),
    ("a private key", r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"),
)
ANY_SECRET = "|".join(pattern for _, pattern in _SHAPES).encode()
# The name of a member whose value is a secret, whatever that looks like.
SECRET_MEMBER = r"(?i)(.*[_-])?(password|token|secret|api_?key|credentials?)"

_PLACEHOLDER = rb"(?i)x{8}|0{12}|example|placeholder|redacted|changeme|your[-_]|your(?:api|key|token)"
# Between a PEM header and its body: line ends in any quoting, and the headers of an encrypted key.
_PEM_BODY = rb"""(?:[\s"',+#>*;/]|\\+[rn]|[A-Za-z-]+: [^\n\\]*)*+([A-Za-z0-9+/]{40,})"""
_BASE64_LETTERS = (string.ascii_letters + string.digits + "+/").encode()
# An escape or a terminal colour ends in a letter or a digit, but not in a word.
_ESCAPE_BEFORE = rb"(?:\\[nrt]|(?:%|\\x|\\u00)[0-9A-Fa-f]{2}|\[[0-9;]*m)\Z"
# Without the characters that end a URL's host or a shell's word, so that redacting cannot hide a command.
_URL_USERINFO = r"(?<=://)[^/\s?#\\;|$`&<>()]+@"


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


@cache
def linear_pattern(pattern: bytes) -> Any:
    """Compiled by RE2, which takes linear time on any input and lets other threads run."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern, options)


def confirm(data: bytes, start: int, end: int) -> Secret | None:
    """The secret that a match of `ANY_SECRET` is, unless it is a placeholder or part of a longer word."""
    token = data[start:end]
    if token.startswith(b"-----"):
        body = re.compile(_PEM_BODY).match(data, end, end + 1024)
        if body is None or re.search(_PLACEHOLDER, body[1]):
            return None
        return Secret(start, body.end(), _SHAPES[-1][0])
    before = data[max(start - 16, 0) : start]
    if (before[-1:].isalnum() and not re.search(_ESCAPE_BEFORE, before)) or data[end : end + 1].isalnum():
        return None
    # Lower-case words, or a seed's length of capitals, are prose or a protein rather than random.
    if re.search(_PLACEHOLDER, token) or re.fullmatch(rb"(?:[a-z]+[-_]){3,}[a-z]+|S[A-Z]+", token):
        return None
    kind = next(kind for kind, pattern in _SHAPES if re.fullmatch(pattern.encode(), token))
    return Secret(start, end, kind)


def find_secrets(data: bytes) -> Iterator[Secret]:
    for match in linear_pattern(ANY_SECRET).finditer(data):
        if secret := confirm(data, *match.span()):
            yield secret


def secret_in(text: str) -> str | None:
    """The kind of the first secret in `text`."""
    return next((found.kind for found in find_secrets(text.encode(errors="replace"))), None)


def redact(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    kept, position = [], 0
    for found in find_secrets(data):
        start = found.start
        if data.startswith(b"-----", start):
            # Only the key itself: a command could stand between a header and its body.
            start += len(data[start : found.end].rstrip(_BASE64_LETTERS))
        kept.append(data[position:start])
        position = max(position, found.end)
    if not kept and "://" not in text:
        return text
    without_tokens = b"[redacted]".join([*kept, data[position:]]).decode(errors="surrogatepass")
    return re.sub(_URL_USERINFO, "[redacted]@", without_tokens)
