"""`./space test --postgresql`: the same tests, with every portal on a PostgreSQL that is started for them."""

import os
import subprocess
import sys
import tempfile

from tests.support.portal import TEMPLATE_DATABASE, child_environment
from tests.support.services import CHECKOUT, PostgreSQL, new_database


def main():
    with tempfile.TemporaryDirectory(prefix="space-postgresql-") as folder:
        server = PostgreSQL(folder, "fsync=off").start()
        try:
            url = new_database(server.url())
            own = child_environment({"DATABASE_URL": url, "SPACE_DATA_DIR": folder})
            subprocess.run([sys.executable, CHECKOUT / "manage.py", "migrate", "-v0"], env=own, check=True)
            env = os.environ | {"DATABASE_URL": server.url(), TEMPLATE_DATABASE: url}
            # The server is thrown away, so no database need be dropped while a pool still has it open.
            pytest = [sys.executable, "-m", "pytest", "--reuse-db"]
            return subprocess.run([*pytest, *sys.argv[1:]], env=env).returncode
        finally:
            server.stop()


if __name__ == "__main__":
    sys.exit(main())
