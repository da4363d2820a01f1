MAX_TEMPLATES = 200
MAX_COMMANDS = 100
MAX_IMAGE_BYTES = 20 * 2**30
MAX_LAYERS = 200
MAX_LOG_BYTES = 4 * 2**20
BUILD_SECONDS = 3600
BUILDS_AT_ONCE = 2
# A build that a crash cut short starts again, but not for ever.
MAX_ATTEMPTS = 3
