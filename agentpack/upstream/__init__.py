"""Packages that nobody released: a git repository or a folder, fetched, pinned and built."""
