"""What the built-in `data` template adds to the base. `space bundle` reads this without Django."""

REQUIRED = ("numpy", "pandas", "matplotlib", "pillow")
OPTIONAL = ("e2b-charts",)
# The base template of an offline bundle has their wheels here.
WHEELS = "/usr/share/space-portal/wheels"

_FROM_WHEELS = f"$(test ! -d {WHEELS} || echo --no-index --find-links {WHEELS})"
_INSTALL = f"pip install --progress-bar off --no-cache-dir {_FROM_WHEELS}"

COMMANDS = [
    f"{_INSTALL} {' '.join(REQUIRED)}",
    f"{_INSTALL} {' '.join(OPTIONAL)} || echo 'Charts will come without their data.'",
    # Makes matplotlib's list of fonts, which would otherwise be among the first chart's changes.
    "python -c 'import matplotlib.pyplot'",
]
