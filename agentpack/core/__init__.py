"""Findings and errors, digests, safe paths, atomic writes, limits and document reading."""
