"""`feed` writes and reads events, `webhooks` changes endpoints, and `delivering` calls them."""
