"""Making templates: from commands, snapshots and OCI images."""
