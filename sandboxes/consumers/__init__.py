"""Websockets, as plain ASGI applications: Channels' consumers visit a thread for every message."""
