"""The session's files, listed and filled in from inside, where the node can't see them."""
