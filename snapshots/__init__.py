"""Snapshots, changes and diffs, rewind and fork."""
