"""What never ships unless the publisher asks for it, and what never ships at all."""

import os
import re
import zlib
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
from agentpack.frameworks.framework import LOCAL_STATE, SECRETS
from agentpack.frameworks.table import FRAMEWORKS
from agentpack.manifests.formats import WITHHELD

OWN_OUTPUT = "agentpack's own output"
GIT_DATA = "git's own data"
INSTALLED = "installed by agentpack"
# No "!" line brings these back.
FINAL_REASONS = (OWN_OUTPUT, GIT_DATA, INSTALLED)

_PRIVATE_KEY = "a private key"
_PACKAGES = "installed packages"
# What no framework takes settings or components from, even in a folder that it runs in.
NEVER_LOADED = (OWN_OUTPUT, GIT_DATA, _PACKAGES, LOCAL_STATE)

_DEFAULTS = {
    SECRETS: (
        *(".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", ".envrc", ".dev.vars"),
        *(f"!{name}" for kind in ("example", "sample", "template") for name in (f".env*{kind}", f"{kind}.env")),
        *(".netrc", ".pypirc", ".git-credentials", ".ssh/", ".aws/"),
    ),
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


@cache
def _rules() -> IgnoreFile:
    # The last match wins: no exception for an example may undo a tool's rule, and the final reasons stay last.
    secrets, *others = _DEFAULTS.items()
    of_tools = [group for framework in FRAMEWORKS for group in framework.private.items()]
    groups = (secrets, *of_tools, *others)
    rules = (IgnoreRule(pattern, reason=reason) for reason, patterns in groups for pattern in patterns)
    return IgnoreFile(rules, ignore_case=True)


def default_rule(path: str, name: str, disk_path: str, is_folder: bool) -> IgnoreRule | None:
    rule = _rules().match(path, name, is_folder)
    if rule is not None:
        return None if rule.includes else rule
    if is_folder:
        for marker, reason in _FOLDER_MARKERS.items():
            if os.path.isfile(f"{disk_path}/{marker}"):
                return IgnoreRule(f"{name}/", reason=reason)
        return None
    if name.endswith((BUNDLE_SUFFIX, ".tgz")) and _is_bundle(_start_of(disk_path)):
        return IgnoreRule(name, reason=OWN_OUTPUT)
    if name.endswith(".pem") and b"PRIVATE KEY" in _start_of(disk_path):
        return IgnoreRule(name, reason=_PRIVATE_KEY)
    if name == ".npmrc" and re.search(rb"_(?:auth|authToken|password) *= *[^$ ]", _start_of(disk_path)):
        return IgnoreRule(name, reason="holds a login")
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
