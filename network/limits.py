"""The bounds on rules, the log and access requests. Those on a session's rules are in `sandboxes.limits`."""

from datetime import timedelta

# How long a node may go by a policy or a secret without asking again.
POLICY_SECONDS = 30

MAX_TENANT_RULES = 1000
MAX_HOSTS_AT_ONCE = 200
MAX_METHODS = 20
MAX_PATHS = 20
MAX_PATH_LENGTH = 500
MAX_NOTE_LENGTH = 200

# For each outcome apart, so that a flood of refusals can't push out the record of what did leave.
MAX_LOG_ENTRIES = 5000
MAX_LOG_BATCH = 200
FOLD_WITHIN = timedelta(seconds=30)

MAX_PENDING_REQUESTS = 20
MAX_REQUESTS = 200
MAX_REASON_LENGTH = 500
# Until then, asking again gets the same refusal and troubles nobody.
REFUSAL_STANDS = timedelta(hours=1)
