"""Showing what a file holds. It comes from a sandbox, so all of it stays text and all work is bounded."""
