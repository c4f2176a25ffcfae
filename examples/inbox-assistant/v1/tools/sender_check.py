#!/usr/bin/env python3
"""Reads addresses, one on each line, and prints those whose domain imitates a known one."""

import difflib
import sys

KNOWN_DOMAINS = ["example.com", "example.org"]

for line in sys.stdin:
    domain = line.strip().rpartition("@")[2].lower()
    if domain not in KNOWN_DOMAINS and difflib.get_close_matches(domain, KNOWN_DOMAINS, cutoff=0.85):
        print(line.strip())
