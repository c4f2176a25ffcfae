"""Bundle format v1: lock, record, archive writer and archive reader."""
