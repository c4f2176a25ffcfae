"""A project folder: which files ship, what they are, and what must not be in them."""
