"""Comparing two moments, or two sessions, for a person to review."""
