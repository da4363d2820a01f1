"""The session list, and the session page with its terminals, files, commands and limits."""
