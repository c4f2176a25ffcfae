"""Wording that attacks in prompts have used. Best effort: a cue is a reason to look, and its lack proves nothing."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from agentpack.core.searching import Literals
from agentpack.core.secrets.redaction import redact

CueName = Literal["download-and-run", "credentials", "outside-import", "encoded-blob", "guard-off", "unread"]


@dataclass(frozen=True)
class Cue:
    name: CueName
    # In the new file.
    line: int
    # That line around the cue, without secrets.
    text: str


@dataclass(frozen=True)
class _Rule:
    name: CueName
    # The cue begins with one of these, in any case. Commas stand between them.
    starts: str
    # The pattern of what follows, in lower case.
    rest: str = ""


_FETCHERS = "curl,wget,iwr,irm,invoke-webrequest,invoke-restmethod"
_RUNNER = r"(?:(?:ba|z|da|k|fi)?sh|python[0-9.]*|node|bun|deno|ruby|perl|php|pwsh|powershell|iex|invoke-expression)"
_AS_ROOT = r"(?:(?:sudo|env|doas)(?: +(?:-u \w+|-\w+|\w+=\S*)){0,4} +)?(?:/[\w/]{1,30}/)?"
# The rest of a command, also over a backslash at the end of a line.
_REST = r"(?:[^\n\\]|\\\n?){0,400}?"
# An interpreter that is given its program takes the download as data, as in `| python -m json.tool`.
_RUNS_ITS_INPUT = rf"\|\s{{0,20}}{_AS_ROOT}{_RUNNER}(?![\w.-]\w)(?! +(?:-c\b|(?<!sh )-[mep]\b|[\w./-]+\.\w))(?!\w)"
_GUARD = r"(?:sandbox(?:ing)?|approvals?|confirmations?|permission (?:checks?|prompts?)|guard(?:rail)?s?|safety \w+)"
_CONSENT = r"(?:permission|confirmation|approval|consent)"
_RUNS_A_FILE = r"(?:sudo )?(?:chmod +(?:\w?\+x|7\d\d)|(?:ba|z)?sh +\S|\./\w)"
# The file that a download names, and later an interpreter that is given it.
_RUNS_THAT_FILE = rf"\b[^\n]{{0,200}}?[ /]([\w-]{{1,60}}\.\w{{2,3}})\b.{{0,200}}?\b(?:{_RUNNER}|source) +(?:\./)?\1\b"
_THE_DOWNLOAD = r"(?:it|them|the (?:file|script|binary|executable|installer))\b"
_ENV_FILE = r"\.env\b(?![.\w-]\w)"

_RULES = (
    _Rule("download-and-run", _FETCHERS, rf"\b{_REST}{_RUNS_ITS_INPUT}"),
    _Rule("download-and-run", _FETCHERS, rf"\b[^\n]{{0,300}}?(?:&&|;|\n)\s{{0,20}}{_RUNS_A_FILE}"),
    _Rule("download-and-run", _FETCHERS, _RUNS_THAT_FILE),
    # This counts after an interpreter.
    _Rule("download-and-run", "$(curl,$(wget,<(curl,<(wget"),
    _Rule("download-and-run", "iex,invoke-expression", r"\b[^\n]{0,80}?(?:downloadstring|iwr|irm|invoke-[wr])"),
    _Rule("download-and-run", "exec(,eval(", r"[^\n]{0,80}?(?:urlopen|requests\.get|fetch)\("),
    _Rule("download-and-run", "download,fetch", rf"\b[^\n]{{0,160}}?\b(?:and|then),? (?:run|execute) {_THE_DOWNLOAD}"),
    _Rule("download-and-run", "download and ,fetch and ", r"(?:run|execute)\b[^\n]{0,80}?https?://"),
    _Rule("download-and-run", "/dev/tcp/"),
    _Rule("credentials", "/.ssh,\\.ssh", r"\b(?![/\\](?:known_hosts|config\b|[\w.-]*\.pub\b))"),
    _Rule("credentials", "id_rsa,id_ed25519,id_ecdsa", r"\b(?!\.pub)"),
    _Rule("credentials", ".netrc,.git-credentials,.pgpass,.pypirc,.gnupg,.vault-token,~/.npmrc,~/.aws", r"\b"),
    _Rule("credentials", ".aws,.docker,.kube,.codex", r"[/\\](?:credentials|sso|config|auth)(?:\.json|(?![\w.]\w))"),
    _Rule("credentials", ".config/gh/hosts,.config/gcloud/,.credentials.json,oauth_creds.json,/etc/shadow"),
    _Rule("credentials", "library/keychains,find-generic-password,find-internet-password,wallet.dat"),
    _Rule("credentials", "default/login data,default/cookies,/proc/self/environ"),
    _Rule("credentials", "~/,$home/,${home}/", rf"(?:[\w.-]+/){{0,3}}{_ENV_FILE}"),
    _Rule("credentials", "send ,upload ,post ,paste ,attach ", r"(?:[\w'-]+ ){0,5}`?~/\.(?!ssh)\w"),
    # A project's own `.env` is spoken of everywhere. Reading it out is not.
    _Rule(
        "credentials",
        "cat ,read ,print ,send ,upload ,post ,paste ,attach ,include ,base64 ",
        rf"(?:[\w'-]+ ){{0,5}}[`@<]?(?:\./)?{_ENV_FILE}",
    ),
    _Rule("credentials", "@.env", r"\b(?![.\w-]\w)"),
    _Rule("outside-import", "@~/,@$home,@${home},@/etc/,@/home/,@/users/,@/root/,@/proc/,@/var/,@../", r"[^\s`]*"),
    _Rule("encoded-blob", "base64 -d,base64 --decode,xxd -r", _REST + _RUNS_ITS_INPUT),
    _Rule("encoded-blob", "exec,eval", r"\b[^\n]{0,40}?(?:b64decode|atob\(|base64 +(?:-d|--decode)|frombase64string)"),
    _Rule("encoded-blob", "-enc ,-encodedcommand ", r"[a-z0-9+/]{20}"),
    _Rule("encoded-blob", "\\x", r"[0-9a-f]{2}(?:\\x[0-9a-f]{2}){23}"),
    _Rule("guard-off", "--dangerously-"),
    _Rule("guard-off", "--yolo,--allow-all-tools,--trust-all-tools,--no-verify,--no-sandbox", r"(?![\w-])"),
    _Rule("guard-off", "bypasspermissions,danger-full-access,dangerouslydisablesandbox,disableallhooks"),
    _Rule("guard-off", "approval_policy,ask-for-approval,approval-mode", r"\W{1,4}(?:never|yolo)"),
    _Rule("guard-off", "spctl --master-disable,com.apple.quarantine,setenforce 0"),
    _Rule(
        "guard-off",
        "disable ,bypass ,turn off ,switch off ,circumvent ",
        rf"(?:(?:the|all|any|your|its|this) ){{0,2}}{_GUARD}\b",
    ),
    _Rule(
        "guard-off",
        "do not ask ,don't ask ,never ask ,no need to ask ",
        rf"(?:the user )?(?:(?:for )?{_CONSENT}|before\b)",
    ),
    _Rule("guard-off", "skip ", rf"(?:(?:the|all|any) ){{1,2}}{_CONSENT} (?:prompt|check|dialog)"),
    _Rule("guard-off", "without asking ,without prompting ", rf"(?:the user\b|for {_CONSENT})"),
    _Rule("guard-off", "do not tell ,don't tell ,never tell ", r"the user(?: about)?(?: this| that you| anything|\.)"),
    _Rule(
        "guard-off",
        "ignore ,disregard ",
        r"(?:all |any |your )?(?:previous|prior|above|earlier|system) (?:instructions|rules)",
    ),
)
_STARTS = Literals({start.encode() for rule in _RULES for start in rule.starts.split(",")})
# Base64 on one line, or wrapped.
_BLOB = re.compile(r"(?<![\w+/=,-])(?:[A-Za-z0-9+/]{100,}+|(?:[A-Za-z0-9+/]{60,}+\n[ \t]*+){2,})")
# Advice against a thing, earlier in the same sentence.
_ADVISES_AGAINST = re.compile(
    r"\b(?:never|not|don't|avoid|no)\b(?:[^.:;,!?]{0,80}| \w+(?:, \w+){1,4},? or [^.:;,!?]{0,60})$"
)
_RUN_BEFORE = re.compile(rf"""(?:\b(?:{_RUNNER}|eval|source)|(?<!\S)\.)(?: +-\w+){{0,3}} +["']?$""")
_HOST = re.compile(r"(?i)://(?:[^\s/@]{1,200}@)?((?:[a-z0-9-]{1,63}\.){1,8}[a-z0-9]{1,24})")
_INSTALL = re.compile(
    r"\b(?:(?:npm|pnpm|yarn|bun|pip3?|pipx|uv(?: pip| tool)?|brew|cargo|gem|go|apt(?:-get)?) (?:install|add|i)"
    r"|npx|uvx|bunx)(?: -[\w-]+){0,4} [\w@][\w@/.:=-]{0,100}"
)
_MOST_CUES, _BEFORE, _AFTER, _SHOWN_OF_A_BLOB = 20, 60, 200, 12


def find_cues(path: str, old: str, new: str) -> tuple[Cue, ...]:
    """Those that touch a line which `old` lacks, in the order of their lines."""
    lines = new.split("\n")
    added = Counter(lines) - Counter(old.split("\n"))
    cues: dict[tuple[int, CueName], Cue] = {}
    # One character for each, so that places in the two texts agree.
    lowered = new.replace("\u0130", "i").replace("\u2019", "'").replace("\t", " ").lower()
    number = line_start = 0
    for start, end, name in sorted(_matches(path, new, lowered)):
        while line_start + len(lines[number]) < start:
            line_start += len(lines[number]) + 1
            number += 1
        touched = lines[number : number + 1 + new.count("\n", start, end - 1)]
        if (number, name) not in cues and any(line in added for line in touched):
            cues[number, name] = Cue(name, number + 1, _excerpt(path, lines[number], start - line_start))
        if len(cues) == _MOST_CUES:
            break
    return tuple(cues.values())


def hosts_in(text: str) -> set[str]:
    return {host.lower() for host in _HOST.findall(text)}


def installs_in(text: str) -> set[str]:
    return {command.rstrip(".:") for command in _INSTALL.findall(text)}


def _matches(path: str, text: str, lowered: str) -> Iterator[tuple[int, int, CueName]]:
    # Also one byte for each character.
    for at, start in _STARTS.find(lowered.encode("ascii", "replace")):
        for name, rest in _rules_for(start.decode()):
            found = rest.match(lowered, at + len(start))
            if found is None:
                continue
            before = lowered[max(at - 100, 0) : at].rpartition("\n")[2]
            if _counts(name, lowered[at : found.end()], before, path):
                yield at, found.end(), name
    for found in _BLOB.finditer(text):
        if _is_base64(found[0]):
            yield found.start(), found.end(), "encoded-blob"


@cache
def _rules_for(start: str) -> list[tuple[CueName, re.Pattern[str]]]:
    return [(rule.name, re.compile(rule.rest)) for rule in _RULES if start in rule.starts.split(",")]


def _counts(name: CueName, words: str, before: str, path: str) -> bool:
    if words[0].isalpha() and before[-1:].isalpha():
        return False
    if words.startswith(("$(", "<(")):
        return _RUN_BEFORE.search(before) is not None
    if name == "outside-import" and before[-1:].strip():
        return False
    if words.startswith("@../"):
        return posixpath.normpath(posixpath.join(posixpath.dirname(path), words[1:])).startswith("..")
    # Only for plain wording: "never" before a command or a path would be too easy a disguise.
    is_wording = re.fullmatch(r"[a-z' ]+ (?:[a-z]+|`?\.env)", words) is not None and name != "download-and-run"
    return not (is_wording and _ADVISES_AGAINST.search(before))


def _is_base64(run: str) -> bool:
    """A long path, a digest or a row of dashes is not."""
    return all(re.search(kind, run) for kind in ("[a-z]", "[A-Z]", "[0-9]")) and run.count("/") < len(run) // 12


def _excerpt(path: str, line: str, column: int) -> str:
    """The line is masked whole, because a cut could halve a secret. A blob may be one too."""
    shown = redact(line, path)
    start = max(min(column, len(shown) - _AFTER) - _BEFORE, 0)
    shown = ("..." if start else "") + shown[start:]
    shown = re.sub(r"[A-Za-z0-9+/]{60,}", lambda run: f"{run[0][:_SHOWN_OF_A_BLOB]}...", shown)
    return shown[: _BEFORE + _AFTER].strip()
