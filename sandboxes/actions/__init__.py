"""Everything that can be done to a session. Pages, the API and tasks all call these.

They are synchronous, return when the work is done, raise `tenants.errors` and must not be called
inside a transaction. The caller gets the session from `sandboxes.access`, which checks rights.
"""
