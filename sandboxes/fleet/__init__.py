"""Many nodes and many portals: leases, relays, placement and moving sessions (docs/fleet.md)."""
