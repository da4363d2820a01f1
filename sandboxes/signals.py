"""What the apps above this one need to hear of."""

from django.dispatch import Signal

# Sent inside the transaction that adds a session, so a receiver that raises prevents it. With `session`,
# `member` (or None), `origin` (the session that it is a fork of, or None), `credentials` (names, or None
# for those of its origin) and `egress` (as in the API, or None for that of its origin).
session_added = Signal()

# Sent with `tenant_id` and `session_ids` (None for all) after a change to rules, grants or secrets has been
# committed, and never inside a transaction. When it returns, no gateway goes by the earlier state.
policy_changed = Signal()

# Sent with `session` and `bytes`, for traffic through the gateway in both directions.
egress_counted = Signal()

# Sent with `session` once a start has been recorded.
session_started = Signal()
