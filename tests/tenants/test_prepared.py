import subprocess
import sys
from datetime import datetime, timedelta
from uuid import UUID

import pytest
from django.utils import timezone

from tenants.models import ApiKey, Member
from tenants.prepared import prepared
from tests.support.portal import child_environment


def test_a_query_is_written_once_and_asked_each_time(owner, stranger):
    written = []

    @prepared
    def members(before: datetime, tenant_id: UUID):
        written.append(True)
        found = Member.objects.filter(tenant_id=tenant_id, role="owner", created_at__lte=before)
        return found.select_related("tenant")

    now = timezone.now()
    assert [members(now, each.tenant_id) for each in (owner, stranger)] == [[owner], [stranger]]
    assert members.first(now - timedelta(days=1), owner.tenant_id) is None
    owner.tenant.name = "Renamed"
    owner.tenant.save()
    found = members.first(now, owner.tenant_id)
    assert (found.tenant.name, found.created_at, len(written)) == ("Renamed", owner.created_at, 1)
    with pytest.raises(TypeError, match="Argument 2 must be a UUID"):
        members(now, None)


def test_a_query_that_looks_at_the_clock_itself_is_refused(owner):
    @prepared
    def live_keys():
        return ApiKey.objects.live()

    with pytest.raises(TypeError, match="live_keys would compare with one time for ever"):
        live_keys()


KEEPING = """
import django, sqlite3
from django.db import connection, transaction
from tenants.coordination.sqlite.base import keep_connections

def count():
    with connection.cursor() as cursor:
        return cursor.execute("SELECT count(*) FROM numbers").fetchone()[0]

django.setup()
keep_connections()
connection.cursor().execute("CREATE TABLE numbers AS SELECT 1 UNION SELECT 2 UNION SELECT 3")
first = connection.connection
(unfinished := connection.cursor()).execute("SELECT * FROM numbers").fetchone()
connection.close()
with sqlite3.connect(connection.settings_dict["NAME"]) as other:
    other.execute("INSERT INTO numbers VALUES (4)")
assert count() == 4 and connection.connection is first

with transaction.atomic():
    connection.cursor().execute("DELETE FROM numbers")
    connection.close()
assert count() == 4 and connection.connection is not first
"""


AFTER_A_RUSH = """
import django, sqlite3
from django.db import connections
from tenants.coordination.sqlite.base import close_unneeded_connections, keep_connections

def is_open(raw):
    try:
        return bool(raw.execute("SELECT 1"))
    except sqlite3.ProgrammingError:
        return False

django.setup()
keep_connections()
rush = [connections.create_connection("default") for _ in range(20)]
for each in rush:
    each.connect()
raws = [each.connection for each in rush]
for each in rush:
    each.close()
close_unneeded_connections(unused_seconds=3600)
assert list(map(is_open, raws)) == [True] * 16 + [False] * 4
close_unneeded_connections(unused_seconds=0)
rush[0].connect()
assert list(filter(is_open, raws)) == [rush[0].connection]
"""


def run_alone(program, tmp_path):
    env = {"SPACE_DATA_DIR": str(tmp_path), "DJANGO_SETTINGS_MODULE": "space_portal.settings"}
    done = subprocess.run([sys.executable, "-c", program], env=child_environment(env), capture_output=True)
    return done.returncode, done.stderr


def test_a_kept_connection_carries_over_no_old_view_and_no_transaction(tmp_path):
    assert run_alone(KEEPING, tmp_path) == (0, b"")


def test_of_the_connections_that_a_rush_needed_one_stays(tmp_path):
    assert run_alone(AFTER_A_RUSH, tmp_path) == (0, b"")
