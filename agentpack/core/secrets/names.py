"""Which names say that their value is a secret."""

import re

# What makes a manifest invalid. Stored releases are verified by it, so it must never grow.
SECRET_MEMBER = r"(?i)(.*[_-])?(password|token|secret|api_?key|credentials?)"
# Every secret's name has one of these in its last word.
STEMS = ("pass", "pwd", "_pw", "token", "secret", "key", "credential", "auth", "cookie", "_pat", "sig=", "signature=")
# That last word, from its stem on.
LAST_WORD = (
    r"(?i:pass(?:word|wd|phrase)?|pwd|_pwd?|token|secret|key|credentials?|auth(?:orization)?|cookie|_pat"
    r"|sig(?:nature)?)(?:_?\d)?"
)

_PASSWORD = re.compile(r"(?i)(?:passw(?:or)?d|passphrase|(?:^|[._-])pass|[._-]pwd?|^(?-i:[Pp]wd))(?:_?\d)?\Z")
_TOKEN = re.compile(
    r"(?i)(?:token|secret|credentials?|(?:api|access|secret|private)key|(?-i:[a-z0-9]Key)"
    r"|(?:^|[._-])(?:key|pat|cookie|sig|signature|auth|authorization))(?:_?\d)?\Z"
)
# Programs have many keys that open nothing, so elsewhere than in the environment a key has to say what it is for.
_ACCESS_KEY = re.compile(
    r"(?i)(?:api|access|secret|private|auth|app|admin|master|licen[cs]e|signing|encryption|subscription|service|role)"
    r"[._-]?key"
)
_ACCESS_TOKEN = re.compile(r"(?i)api|access|auth|bearer|refresh|session|secret|private|admin|bot")
_PUBLIC = re.compile(
    r"(?i)public|publishable|(?:anon|site|idempotency|cache|partition|sort|primary|websocket)[._-]?key"
    r"|(?:page|next|continuation|sync|csrf)[._-]?token|^--?(?:no|skip|use|with|without|enable|disable|require|allow|ask)-"
)
# Variables that name a thing, or choose which code runs or where requests go. A reviewer has to see their values.
_SETTING = re.compile(
    r"(?i)(?:path|proxy|registry|shell|editor|pager|askpass|(?:^|[_-])(?:id|name|model|version|sha|commit|hash|digest"
    r"|options|opts|flags|url|uri|host|endpoint|dir|home|file|command|cmd|bin|executable|wrapper|helper|prefix|index))\Z"
    r"|^(?:LD|DYLD|NODE|GIT|UV|PIP)_|^(?:PYTHON|PERL|RUBY|BASH)"
)
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_VARIABLE_TABLE = re.compile(r"(?i)(?:^|[._-])(?:envs?|environment|headers|shell_environment_policy\.set)\Z")
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:\w*(?:KEY|TOKEN|SECRET|PASSWORD)S?|PASS(?:WD)?|PAT|CREDENTIALS?|AUTH|DSN)(?:_|$)"
)
_PLAIN_VARIABLE = re.compile(
    r"_(?:HOST|PORT|URL|URI|PATH|FILE|DIR|REGION|MODE|TYPE|LIMIT)$|(?:^|_)MAX_|PUBLIC_|PUBLISHABLE"
)
_CONNECTION_STRING = re.compile(r"(?:DATABASE|POSTGRES\w*|MONGO\w*|REDIS|WEBHOOK)_UR[LI]$")


def is_password_name(name: str) -> bool:
    return _PASSWORD.search(name) is not None and not _PUBLIC.search(name)


def is_secret_name(name: str) -> bool:
    return (_PASSWORD.search(name) or _TOKEN.search(name)) is not None and not _PUBLIC.search(name)


def has_secret_name(name: str) -> bool:
    """Such as `apiKeyHelper` or `token_command`, which start with one."""
    starts = (name[: word.end()] for word in _NAME_WORD.finditer(name))
    return any(is_secret_name(start) or start.endswith("Auth") for start in starts)


def is_vague_name(name: str) -> bool:
    """Such as `key` or `rowKey`, which means a secret only in the environment, a header, a flag or a query."""
    return name.lower().rstrip("_0123456789").endswith(("key", "sig", "signature")) and not _ACCESS_KEY.search(name)


def is_explicit_name(name: str) -> bool:
    """Unlike `plainToken`, it says by itself that the value opens something."""
    return not name.endswith("Token") or _ACCESS_TOKEN.search(name) is not None


def is_setting_name(name: str) -> bool:
    return (_SETTING.search(name) or _PUBLIC.search(name)) is not None


def is_variable_table(name: str) -> bool:
    """A server's environment or headers, where a secret may have any name."""
    return _VARIABLE_TABLE.search(name) is not None


def is_secret_variable_name(name: str) -> bool:
    """For a variable whose value is not at hand, so that its name alone has to tell."""
    if not re.fullmatch(r"[A-Z][A-Z0-9_]{0,199}", name):
        return False
    return bool(_CONNECTION_STRING.search(name) or (_SECRET_VARIABLE.search(name) and not _PLAIN_VARIABLE.search(name)))
