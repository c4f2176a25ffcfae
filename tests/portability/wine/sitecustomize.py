"""Runs at the start of each Python under Wine."""

import _winapi
import subprocess
import sys

import git_client

subprocess.Popen = git_client.Popen
# Wine 8 aborts in the query that `platform` makes with this module. Without it, `platform` asks another way.
sys.modules["_wmi"] = None
# It also lacks this call, without which `shutil` copies by reading and writing.
del _winapi.CopyFile2
