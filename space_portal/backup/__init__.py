"""A backup is a data folder. So restoring one also moves an installation to other services."""
