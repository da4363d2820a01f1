LANGUAGES = ("python", "javascript", "sql", "bash")
# Runs in a JavaScript context.
TYPESCRIPT = "typescript"

MAX_CODE_BYTES = 4 * 1024 * 1024
MAX_RESULT_BYTES = 9 * 1024 * 1024
MAX_RESULTS = 502
# All that a guest may send for one cell, which is a little over what ours does.
MAX_CELL_BYTES = 34 * 1024 * 1024
# Parsed, each takes some sixty bytes of the portal's memory.
MAX_JSON_VALUES = 1_250_000
MAX_LISTED_CHANGES = 200
MAX_PACKAGES = 200
INSTALL_SECONDS = 1200
