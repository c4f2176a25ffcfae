"""The policy that an administrator sets for everyone on a machine. One that cannot be read refuses everything."""

import os
import sys
from pathlib import Path

from agentpack.core.errors import AgentpackError, CheckFailed, disk_errors
from agentpack.core.findings import Finding, error
from agentpack.core.reading import read_limited
from agentpack.trust.methods.identity import IdentityVerifier
from agentpack.trust.policy_file import Layer, parse_layer

_VARIABLE = "AGENTPACK_SYSTEM_POLICY"


def system_policy_path() -> Path:
    """No variable moves it, as a user could then step around it."""
    if sys.platform == "win32":
        from platformdirs.windows import get_win_folder_via_ctypes

        return Path(get_win_folder_via_ctypes("CSIDL_COMMON_APPDATA"), "agentpack", "trust.toml")
    if sys.platform == "darwin":
        return Path("/Library/Application Support/agentpack/trust.toml")
    return Path("/etc/agentpack/trust.toml")


def read_system_layers() -> tuple[Layer, ...]:
    """The machine's own file comes first, so one that the variable names can only add to it."""
    files = [Path(name) for name in os.environ.get(_VARIABLE, "").split(os.pathsep) if name]
    own = system_policy_path()
    if not _is_surely_absent(own):
        files.insert(0, own)
    return tuple(map(_read, dict.fromkeys(files)))


def system_layers_if_readable() -> tuple[Layer, ...]:
    """For editing and showing a policy, which must work while the system's is being mended. Never for verifying."""
    try:
        return read_system_layers()
    except CheckFailed:
        return ()


def _is_surely_absent(file: Path) -> bool:
    """A folder that may not be entered, or a link to nothing, could be hiding it."""
    try:
        file.lstat()
    except FileNotFoundError:
        return file.parent.is_dir() or not os.path.lexists(file.parent)
    except OSError:
        return False
    return False


def _read(file: Path) -> Layer:
    try:
        with disk_errors():
            layer = parse_layer(str(file), read_limited(file))
            _read_roots(layer)
    except AgentpackError as failure:
        raise CheckFailed(*failure.findings, _refusing_everything(file)) from None
    return layer._replace(is_system=True)


def _read_roots(layer: Layer) -> None:
    """Each verifier keeps what it has read, so it later uses the root that was checked here."""
    for signer in layer.signers:
        if "trusted_root" in layer.table("identities").get(signer.name, ()):
            assert isinstance(signer.verifier, IdentityVerifier)
            signer.verifier.root()


def _refusing_everything(file: Path) -> Finding:
    message = "the system's policy cannot be read, so every release is refused"
    return error(
        "system-policy-unreadable", message, path=str(file), hint="ask this machine's administrator to mend it"
    )
