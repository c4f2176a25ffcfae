"""References, and OCI stores on the network and on disk."""
