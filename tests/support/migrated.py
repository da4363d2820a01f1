"""An empty SQLite database, migrated once. That takes most of a first start, and tests make hundreds."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from space_runtime.setup.cache import default_cache, fingerprint, locked

_CHECKOUT = Path(__file__).resolve().parents[2]
_MIGRATE = """
import sys
from django.db import connection
from space_portal import schema
schema.start_django(migrate=True)
connection.cursor().execute("VACUUM INTO %s", [sys.argv[1]])
"""


@cache
def migrated_database():
    sources = ("*/migrations/*.py", "tenants/audit/guards.py", "space_portal/settings.py", "requirements.txt")
    name = fingerprint(*(path.read_bytes() for each in sources for path in sorted(_CHECKOUT.glob(each))))
    database = default_cache() / "test-tools" / f"{name}.sqlite3"
    with locked(database.with_suffix(".lock")):
        if not database.exists():
            with tempfile.TemporaryDirectory(dir=database.parent) as folder:
                env = {"SPACE_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "space_portal.settings"}
                command = [sys.executable, "-c", _MIGRATE, draft := Path(folder, "draft")]
                subprocess.run(command, env=env, cwd=_CHECKOUT, check=True)
                draft.chmod(0o600)
                draft.rename(database)
    return database
