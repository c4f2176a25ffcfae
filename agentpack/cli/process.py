"""The process around one command: how it starts, and how it ends."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from agentpack.cli.streams import give_up_output, prepare_streams

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def run() -> NoReturn:
    # Loading modules and listing files make many objects and no garbage, so collecting often only costs time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from agentpack.cli.main import main
    from agentpack.core.errors import StorageError

    prepare_streams()
    # Clean up after `kill` as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = main(sys.argv[1:])
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError as cause:
        give_up_output(cause)
        code = StorageError.exit_code
    # Freeing every module, as Python does on its way out, takes longer than a small build's hashing.
    atexit._run_exitfuncs()
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)
