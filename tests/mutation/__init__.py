"""Mutation testing: `make mutate`. mutmut makes the mutants, and one pytest session forks to try each."""
