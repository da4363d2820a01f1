"""The bounds of credentials, and how long things last."""

from datetime import timedelta

MAX_CREDENTIALS = 1000
MAX_HOSTS = 50
MAX_PATHS = 50
MAX_METHODS = 20
MAX_SCOPES = 100
MAX_SECRET_LENGTH = 16 * 1024
MAX_TEXT_LENGTH = 256
MAX_URL_LENGTH = 2048
MAX_GRANT_SECONDS = 10 * 365 * 24 * 3600

# How long a gateway may keep a secret, or a list of grants, without asking again. A change cuts both short.
SECRET_SECONDS = 30
BINDINGS_SECONDS = 300

# Uses of one credential by one session share an audit entry for this long.
USES_FOLD = timedelta(minutes=5)
# From pressing Connect until the provider sends the browser back.
SIGN_IN_SECONDS = 15 * 60
# Sessions of one tenant that may wait for OAuth providers at once.
MAX_TOKEN_WAITERS = 32
