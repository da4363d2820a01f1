"""The view across a tenant: its overview, the health of nodes, the first run and settings."""
