"""The sender check must flag a look-alike domain, and nothing else."""

import subprocess
import sys

senders = "billing@example.com\nbilling@examp1e.com\nnews@elsewhere.test\n"
result = subprocess.run([sys.executable, "tools/sender_check.py"], input=senders, capture_output=True, text=True)
sys.exit(None if result.stdout == "billing@examp1e.com\n" else f"flagged: {result.stdout!r}")
