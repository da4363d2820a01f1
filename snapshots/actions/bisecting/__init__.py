"""Finding the first snapshot at which a command fails.

`searches` starts and cancels one, `choosing` says what to test next, `trials` tests one snapshot in a
throwaway fork, and `job` moves every search on.
"""
