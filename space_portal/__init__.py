"""The portal as a program: settings, URLs, the server and the `space` command."""
