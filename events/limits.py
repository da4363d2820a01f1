from datetime import timedelta

KEPT_FOR = timedelta(days=7)
MAX_KEPT = 200_000
# A sandbox can claim any number of commands.
MAX_COMMANDS_AT_ONCE = 200
MAX_WEBHOOKS = 20
MAX_STREAMS = 100
# Seconds before each further attempt: ten in all, over three days.
RETRY_AFTER = (5, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600, 20 * 3600, 24 * 3600)
OLD_SECRET_LASTS = timedelta(hours=24)
