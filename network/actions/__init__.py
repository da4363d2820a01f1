"""Every change, for the pages, the API and the node alike."""
