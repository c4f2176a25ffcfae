"""Checks of other systems that can be made from Linux: `make wheels` and `make windows`."""
