"""The programs that run cells. They use the template's Python and Node, which may be old, and its packages.

Each reads requests from descriptor 3 and writes events to descriptor 4 (docs/protocol.md).
"""
