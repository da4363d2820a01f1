"""PID 1 of every sandbox: commands, terminals and files, served on standard input and output.

Standard library only. It runs on its own interpreter from a read-only mount.
"""
