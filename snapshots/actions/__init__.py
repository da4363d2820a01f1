"""Everything that can be done with snapshots, under the same rules as `sandboxes.actions`."""
