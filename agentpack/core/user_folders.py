"""Where the user's own settings and cache lie, as each system has it."""

import os
import sys
from pathlib import Path

from platformdirs import user_cache_path, user_config_path

_NAME = "agentpack"


def config_folder() -> Path:
    if _is_usual("XDG_CONFIG_HOME"):
        return Path(os.path.expanduser("~/.config"), _NAME)

    return user_config_path(_NAME, appauthor=False)


def cache_folder() -> Path:
    if _is_usual("XDG_CACHE_HOME"):
        return Path(os.path.expanduser("~/.cache"), _NAME)

    return user_cache_path(_NAME, appauthor=False)


def _is_usual(variable: str) -> bool:
    """Then platformdirs, which is slow to load, is not needed. A test holds the answers against it."""
    return sys.platform == "linux" and variable not in os.environ
