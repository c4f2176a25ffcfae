"""The process around one command: how it starts, and how it ends."""

import signal
import sys

from agentpack.cli.main import main
from agentpack.cli.streams import give_up_output, prepare_streams
from agentpack.core.errors import StorageError


def run() -> int:
    prepare_streams()
    # Clean up after `kill` as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = main(sys.argv[1:])
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError as cause:
        give_up_output(cause)
        return StorageError.exit_code
    return code
