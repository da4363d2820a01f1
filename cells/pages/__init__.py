"""The console beside the terminal. It runs its cells through the REST API."""
