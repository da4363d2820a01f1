"""What E2B has and a session lacks: a deadline, its form of network rules, secrets and snapshots."""
