"""Ways to isolate a sandbox. `base` has the contract that they share."""
