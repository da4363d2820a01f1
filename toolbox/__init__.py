"""Tools for models: served over MCP, and as JSON schemas for function calling."""
