"""A signed list of a company's packages and revocations: its format, making one, and following one."""
