"""Each reader looks at the place of a marker, and decides whether a secret lies there."""
