"""The REST routes for sessions."""
