"""The published formats, the one model that they load into, and evidence."""
