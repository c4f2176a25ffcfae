"""Releases and their differences as text, Markdown, HTML and an SBOM."""
