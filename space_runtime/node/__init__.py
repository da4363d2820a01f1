"""The node agent: runs sandboxes, takes their snapshots and holds them to their limits."""
