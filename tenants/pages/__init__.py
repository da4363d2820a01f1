"""Pages for signing in and for API keys, and what all pages share."""
