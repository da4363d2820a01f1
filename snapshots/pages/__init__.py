"""The panels of the session page that show history: snapshots and changes."""
