"""What one sandbox may take of its node. docs/limits.md lists these."""

MIB = 1024 * 1024

MAX_CONNECTIONS = 256
MAX_NODE_CONNECTIONS = 4096
# What a session gets however many the others hold.
ASSURED_CONNECTIONS = 16
MAX_LOOK_UPS = 8
MAX_NODE_LOOK_UPS = 64
# Those of one name that are kept. Each is checked for every connection.
MAX_ADDRESSES = 32
MAX_HEAD_BYTES = 128 * 1024
MAX_INTERNAL_BODY_BYTES = 64 * 1024
MAX_LOGGED_PATH = 1000

KEPT_CERTIFICATES = 128
MINTS_PER_SECOND = 50

# A body is held whole only to sign it for AWS, or to search a compressed one and pass it on as it came.
MAX_HELD_BODY_BYTES = 16 * MIB
MAX_HELD_SESSION_BYTES = 32 * MIB
# A compressed reply that must be searched may unpack to this, plus so many times its own size.
FREE_UNPACKED_BYTES = 256 * MIB
MAX_UNPACKED_RATIO = 100

# How long a name's addresses are used again. The system's resolver doesn't tell how long they hold.
ANSWER_SECONDS = 5
DIAL_SECONDS = 30
NEXT_ADDRESS_SECONDS = 3
HANDSHAKE_SECONDS = 30
# Between requests, and for the whole head of the next.
KEEP_ALIVE_SECONDS = 300.0
# Routers forget quiet connections without a word, so an older one isn't used again.
REUSE_SECONDS = 30
SILENT_SECONDS = 3600
# A client that has gone looks the same as one that has only finished sending.
HALF_CLOSED_SECONDS = 120
LINGER_SECONDS = 30
# How long a client has to speak before the server is given the chance.
CLIENT_FIRST_SECONDS = 0.5
# How long a client that will be refused has to say what it wanted.
REFUSED_SILENCE_SECONDS = 5
# A compressed reply that pauses for this long is a stream.
QUIET_SECONDS = 0.25

RECHECK_SECONDS = 1.0
POLICY_SECONDS = 15
# How long a connection that carries a credential outlasts the portal's silence.
UNCONFIRMED_SECONDS = 60
