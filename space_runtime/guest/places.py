"""Where programs in a sandbox find the gateway. The node names these places in the settings that it sends."""

# Below the ports that kernels hand out by themselves.
PROXY = ("127.0.0.1", 14319)
# In memory, so nothing here is ever part of the session's files.
FOLDER = "/run/space"
AUTHORITY = f"{FOLDER}/ca.pem"
BUNDLE = f"{FOLDER}/ca-bundle.pem"
PLACEHOLDERS = f"{FOLDER}/env"
PROGRAMS = f"{FOLDER}/bin"
