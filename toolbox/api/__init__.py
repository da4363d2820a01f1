"""REST routes, and the MCP endpoint."""
