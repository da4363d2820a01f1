"""How the threads and processes of a portal keep out of each other's way (docs/architecture.md)."""
