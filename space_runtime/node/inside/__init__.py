"""The files of a sandbox that the node can't look into. Its guest lists them, and is as hostile as ever."""
