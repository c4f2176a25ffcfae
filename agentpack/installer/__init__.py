"""Installing is a plan, then its application.

`plan` decides and changes nothing; `apply` carries a plan out, from a `work_folder`. These know only paths and their
entries, so they also serve a folder that is shared with other people's files. `release_folder` adds what is special
about a folder that holds one release.
"""
