"""A tarball, a folder or a reference behind one protocol, and the only ways to open one."""
