"""The REST routes for snapshots."""
