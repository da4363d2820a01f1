"""Serves the previews' origins. No request to one of them reaches Django's routes."""
