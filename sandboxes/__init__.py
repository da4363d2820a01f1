"""Sessions, the nodes that run them, and their commands, files and terminals."""
