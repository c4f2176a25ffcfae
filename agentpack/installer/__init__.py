"""The install engine and the gate, for `unpack` and for the package commands.

`gate` decides whether a release may be installed. `stock` says what is there, `plan` decides what changes, and `apply`
carries that out from a `work_folder`. Whatever is in the way goes through `replacement`, and perhaps to `backups`.
`release_folder` puts these together for a folder with one release, and `store` for a folder with many.
"""
