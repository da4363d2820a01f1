"""Ties each session's gateway to its guest and to the portal (docs/gateway.md)."""
