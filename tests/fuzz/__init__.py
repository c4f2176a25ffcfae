"""Coverage-guided fuzzing of agentpack's own parsers. `make fuzz` runs it."""
