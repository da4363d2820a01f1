"""The ways into a sandbox's ports: previews, forwarding and SSH."""
