"""What never ships unless the publisher asks for it, and what never ships at all."""

import os
import re
import zlib
from collections.abc import Iterator
from functools import cache

from agentpack.builder.ignore import IgnoreFile, IgnoreRule
from agentpack.core.about import (
    BUNDLE_SUFFIX,
    LOCK_PATH,
    RECORD_PATH,
    SIGNATURES_SUFFIX,
    STATE_FOLDER,
    STORE_PATH,
    TEMP_PREFIX,
)
from agentpack.core.reading import READ_FLAGS
from agentpack.frameworks.framework import LOCAL_STATE, PERSONAL, SECRETS
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.manifests.formats import WITHHELD

OWN_OUTPUT = "agentpack's own output"
GIT_DATA = "git's own data"
INSTALLED = "installed by agentpack"
# No "!" line brings these back.
FINAL_REASONS = (OWN_OUTPUT, GIT_DATA, INSTALLED)

_PRIVATE_KEY = "a private key"
_PACKAGES = "installed packages"
_LOGIN = "holds a login"
# What no framework takes settings or components from, even in a folder that it runs in.
NEVER_LOADED = (OWN_OUTPUT, GIT_DATA, _PACKAGES, LOCAL_STATE)

_EXAMPLES = ("example", "sample", "template")
_DEFAULTS = {
    SECRETS: (
        *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".envrc.*", "#.env*#"),
        *(".dev.vars", ".dev.vars.*", "*.env.local", ".secrets"),
        *(f"!{name}" for kind in _EXAMPLES for name in (f".env*{kind}", f"{kind}.env", f"{kind}.env.local")),
        *(f"!.dev.vars.{kind}" for kind in _EXAMPLES),
        *(".netrc", ".pypirc", ".git-credentials", ".ssh/", ".aws/"),
    ),
    # What CI steps, publishing tools and clouds' commands leave behind.
    _LOGIN: (
        *("gha-creds-*.json", "gha-kubeconfig-*", "git-credentials-*.config", "application_default_credentials.json"),
        *(".mcpregistry_*", ".mcp_publisher_token", ".vsce", ".clasprc.json", ".sentryclirc", ".databrickscfg"),
        *("_netrc", ".dockercfg", ".dockerconfigjson", "kubeconfig", "*.kubeconfig", ".vault-token", ".pgpass"),
        *(".s3cfg", ".boto", ".terraformrc", "credentials.tfrc.json", "*.tfstate", "*.tfstate*.backup"),
        *(".kube/", ".gnupg/", "**/.docker/config.json", "**/.cargo/credentials*", "**/.gem/credentials"),
        *("**/.azure/msal_*", "**/.azure/accessTokens.json", "**/.azure/service_principal_entries.*"),
        *("**/.config/gcloud/", "**/.config/gh/hosts.yml", "**/.config/glab-cli/", "**/.config/mcp-publisher/"),
        *("**/.huggingface/token", "**/.cache/huggingface/*token*", "**/.pulumi/credentials.json"),
        *("**/.mcp-auth/", "**/.m2/settings*.xml", "**/.streamlit/secrets.toml", "**/.wrangler/config/"),
        *("**/.local/share/opencode/", "**/.local/share/goose/", "**/.config/goose/secrets.yaml"),
        *("**/.config/helm/registry/", "**/.config/containers/auth.json", "**/.config/github-copilot/"),
        *("**/.copilot/mcp-oauth-config/", "**/.copilot/config.json", "kaggle.json", ".my.cnf", ".modal.toml"),
        *("**/.opencode/auth.json", "**/.qwen/oauth_creds.json", "**/.cline/data/", "**/playwright/.auth/"),
        *("**/.config/pypoetry/auth.toml", "**/.config/rclone/", "**/.local/share/com.vercel.cli/"),
    ),
    PERSONAL: (
        *(".bash_history", ".zsh_history", ".python_history", ".node_repl_history", ".psql_history"),
        *(".mysql_history", ".sqlite_history", ".rediscli_history", ".sh_history"),
        *(".langgraph_api/", "**/.continue/sessions/"),
        *(f"**/.{tool}/{name}" for tool in ("adk", "copilot", "crush", "deepagents") for name in ("*.db", "*.db-*")),
        *(".aider.*.history*", ".aider.tags.cache*", "**/.specstory/history/"),
        *("**/.cursor/chats/", "**/.cursor/projects/"),
        *("**/.copilot/*session-state/", "**/.copilot/logs/", "**/.copilot/command-history-state.json"),
    ),
    # Not local state, as a tool may load "._a.md" like any other file.
    "a file manager's metadata": ("._*", "__MACOSX/", ".AppleDouble/", "Thumbs.db", "desktop.ini", "*:Zone.Identifier"),
    _PRIVATE_KEY: ("*.key", "*.p12", "*.pfx", "*.jks", "*.ppk", "*.nk", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
    LOCAL_STATE: ("__pycache__/", ".DS_Store"),
    _PACKAGES: ("node_modules", ".venv"),
    "its format does not publish it": tuple(f"/{name}" for name in WITHHELD),
    OWN_OUTPUT: (f"/{LOCK_PATH}", f"/{STATE_FOLDER}", f"*{SIGNATURES_SUFFIX}", f"{TEMP_PREFIX}*"),
    GIT_DATA: (".git",),
    # Backups, which outlast the receipt.
    INSTALLED: (f"**/{STORE_PATH}/{STATE_FOLDER}/",),
}
# A folder that holds one of these files is left out, whatever it is called.
_FOLDER_MARKERS = {
    "pyvenv.cfg": _PACKAGES,
    "conda-meta/history": _PACKAGES,
    RECORD_PATH: "an unpacked release",
    "oci-layout": "a registry on disk",
}
_KUBERNETES_LOGIN = re.compile(rb"\s(?:client-key-data|token|password): *[\"']?(?![A-Z_]+\b)[A-Za-z0-9]")
# These stay out only if they hold a value, rather than a variable's name. UTF-16 is read without its zero bytes.
_LOGIN_VALUES = {
    ".npmrc": re.compile(rb"_(?:auth|authToken|password) *= *[^$ ]"),
    ".yarnrc.yml": re.compile(rb"npmAuth(?:Token|Ident): *[\"']?[^$ \"']"),
    "auth.json": re.compile(rb'"(?:auths|http-basic|github-oauth|gitlab-token)":\s*\{\s*"'),
    "kubeconfig.yaml": _KUBERNETES_LOGIN,
    "kubeconfig.yml": _KUBERNETES_LOGIN,
}
# A copy of a private file is as private.
_PRIVATE = (SECRETS, _LOGIN, _PRIVATE_KEY, PERSONAL)

_WORD_OR_DATE = r"(?:(?:bak|bkp|backup|old|orig|save|copy)(?:[._-]?\d+)?|20\d\d-?\d\d-?\d\d[\d_T:-]*+)"
# Every file's name is searched. Each choice starts with one fixed sign, which lets `re` skip the other characters.
_MARK = re.compile(
    r"(?i)(?:"
    r"\.~\d+~|~|\.sw[op]"  # Editors, and `cp --backup`.
    rf"|\.{_WORD_OR_DATE}|_{_WORD_OR_DATE}|-{_WORD_OR_DATE}"
    r"| (?:- )?copy(?: \d+)?| \(\d+\)|\(\d+\)"  # File managers and browsers.
    r")(?=(?:\.\w+)?\Z)"
)


@cache
def _rules() -> dict[str, list[IgnoreRule]]:
    """By the hidden folder that they are about, or else under "". Most paths then meet only a few."""
    # The last match wins: no exception for an example may undo a tool's rule, and the final reasons stay last.
    secrets, *others = _DEFAULTS.items()
    of_tools = [group for framework in FRAMEWORKS for group in framework.private.items()]
    rules: dict[str, list[IgnoreRule]] = {}
    for reason, patterns in (secrets, *of_tools, *others):
        for pattern in patterns:
            is_in_folder = pattern.startswith("**/.") and reason not in FINAL_REASONS
            folder = pattern.split("/")[1] if is_in_folder else ""
            rules.setdefault(folder, []).append(IgnoreRule(pattern, reason=reason))
    return rules


@cache
def _rules_in(folder: str) -> IgnoreFile:
    return IgnoreFile(_rules()[folder], ignore_case=True)


def _rule_by_path(path: str, name: str, is_folder: bool) -> IgnoreRule | None:
    general = _rules_in("").match(path, name, is_folder)
    if (general and not general.includes) or not (path.startswith(".") or "/." in path):
        return general
    for folder in path.lower().split("/"):
        if folder in _rules() and (rule := _rules_in(folder).match(path, name, is_folder)):
            return rule
    return general


def default_rule(path: str, name: str, disk_path: str, is_folder: bool) -> IgnoreRule | None:
    rule = _rule_by_path(path, name, is_folder)
    if rule is not None:
        return None if rule.includes else rule
    if is_folder:
        for marker, reason in _FOLDER_MARKERS.items():
            if os.path.isfile(f"{disk_path}/{marker}"):
                return IgnoreRule(f"{name}/", reason=reason)
        return None
    return _rule_by_content(name, disk_path) or _rule_for_backup(path, name, disk_path)


def _rule_by_content(name: str, disk_path: str) -> IgnoreRule | None:
    if name.endswith((BUNDLE_SUFFIX, ".tgz")) and _is_bundle(_start_of(disk_path)):
        return IgnoreRule(name, reason=OWN_OUTPUT)
    if name.endswith(".pem") and b"PRIVATE KEY" in _start_of(disk_path):
        return IgnoreRule(name, reason=_PRIVATE_KEY)
    if name in _LOGIN_VALUES and _LOGIN_VALUES[name].search(_start_of(disk_path).replace(b"\0", b"")):
        return IgnoreRule(name, reason=_LOGIN)
    return None


def _rule_for_backup(path: str, name: str, disk_path: str) -> IgnoreRule | None:
    for original in originals_of(name):
        original_path = path.removesuffix(name) + original
        rule = _rule_by_path(original_path, original, is_folder=False) or _rule_by_content(original, disk_path)
        if rule is not None and not rule.includes and rule.reason in _PRIVATE:
            return IgnoreRule(name, reason=rule.reason)
    return None


def _start_of(disk_path: str) -> bytes:
    if not os.path.isfile(disk_path):
        return b""
    with open(os.open(disk_path, READ_FLAGS), "rb") as file:
        return file.read(16384)


def _is_bundle(start: bytes) -> bool:
    try:
        return f"/{RECORD_PATH}".encode() in zlib.decompressobj(31).decompress(start, 1024)
    except zlib.error:
        return False


def originals_of(name: str) -> Iterator[str]:
    """What a file may be a backup or a copy of. Takes off one mark after another, as a backup may be of a copy."""
    is_from_vim = name.endswith((".swp", ".swo"))
    while name := _without_mark(name):
        yield name
        # Vim also puts a dot in front.
        if is_from_vim and name.startswith(".") and name != ".":
            yield name[1:]


def _without_mark(name: str) -> str:
    """Empty for a name that has none."""
    if name.startswith("#") and name.endswith("#"):
        return name[1:-1]
    mark = _MARK.search(name)
    return name[: mark.start()] + name[mark.end() :] if mark else ""
