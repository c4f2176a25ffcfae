"""One neutral form for each kind of part. A tool's module says how its own files are read into it, and written."""
