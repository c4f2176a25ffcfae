"""Installs a package with agentpack, and asks the real agent tools what they see. `make interop` runs it."""
