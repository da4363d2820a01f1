"""Code with state: cells, the contexts that run them, and packages."""
