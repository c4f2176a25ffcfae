"""Installing is a plan, then its application."""
