"""The conventions of the REST API, which every app follows, and the routes for API keys."""
