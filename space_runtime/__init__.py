"""Everything that runs without Django: wire protocol, store, guest and node."""
