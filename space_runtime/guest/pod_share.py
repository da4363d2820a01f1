"""Copies the guest and its Python into the volume that a pod's sandbox has, read-only, as /.space."""

import shutil
import sys


def main() -> None:
    for name in ("python", "guest"):
        shutil.copytree(f"/.space/{name}", f"{sys.argv[2]}/{name}", symlinks=True, copy_function=shutil.copy)
