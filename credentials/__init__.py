"""Secrets that sessions can use and never read."""
