"""The bounds of previews, share links and forwarding."""

MAX_PORT = 65535

TICKET_SECONDS = 60
PASS_SECONDS = 12 * 3600
MAX_PASSES_PER_MEMBER = 200

SHARE_SECONDS = 24 * 3600
MAX_SHARE_SECONDS = 30 * 24 * 3600
MAX_SHARE_LINKS = 100

# Of the node's 256 connections for a session. The rest stay free for forwarding and SSH.
MAX_PREVIEW_CONNECTIONS = 192
MAX_QUEUED_REQUESTS = 1024
QUEUE_SECONDS = 30

MAX_REPLY_HEAD_BYTES = 64 * 1024
MAX_INTERIM_REPLIES = 16
# From the last byte of a request. A dev server's first build, or a long poll, takes a while.
REPLY_SECONDS = 300
