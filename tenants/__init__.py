"""Tenants, their members and keys, and the plumbing that every app shares."""
