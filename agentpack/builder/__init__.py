"""A project folder to a tarball: which files ship, the scan, pins, evaluations and the writer."""
