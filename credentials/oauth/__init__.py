"""OAuth 2 with Authlib. Import it late: the portal must start quickly."""
