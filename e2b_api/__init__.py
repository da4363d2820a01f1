"""E2B's API, translated onto the same actions as our own (docs/e2b.md)."""
