"""The steps of placing that the modules in `tools/` share."""
