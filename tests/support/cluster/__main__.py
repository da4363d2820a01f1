"""`./space test --cluster`: runs pytest while a cluster is up, and fails if that changed the machine."""

import os
import subprocess
import sys

from tests.support.cluster.access import FOLDER_VARIABLE
from tests.support.cluster.enclosure import running_cluster
from tests.support.cluster.host import host_settings

_EVERYTHING = ["tests/runtime/node", "-k", "cluster or kubernetes"]


def main():
    if os.geteuid():
        sys.exit("The test cluster needs root, for cgroups and namespaces of its own.")
    before, arguments = host_settings(), sys.argv[1:]
    names_tests = any(os.path.exists(each.partition("::")[0]) for each in arguments)
    with running_cluster() as folder:
        pytest = [sys.executable, "-m", "pytest", "-n0", *([] if names_tests else _EVERYTHING), *arguments]
        status = subprocess.run(pytest, env=os.environ | {FOLDER_VARIABLE: str(folder)}).returncode
    if changed := before ^ host_settings():
        sys.exit(f"The cluster left the machine changed: {sorted(changed)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
