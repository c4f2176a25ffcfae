"""`add --from`: takes over the packages that another installer lists, and replaces its unedited copies."""
