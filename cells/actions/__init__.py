"""One function for each change, whether a page, the API or a tool asks for it."""
