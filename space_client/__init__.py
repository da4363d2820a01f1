"""Talks to a portal through its public API alone. Needs no Django."""
