"""`space up --demo`: a small coding task that goes wrong halfway, really run in a real session."""
