"""Turns and transactions on a real PostgreSQL. `./space test --postgresql` runs these."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import pytest
from django.conf import settings
from django.db import connection, transaction

from sandboxes.threads import tidily
from tenants.coordination import locks, scope, turns
from tenants.errors import Conflict
from tenants.models import Tenant
from tests.support import eventually

pytestmark = [
    pytest.mark.skipif(
        not settings.SPACE_ON_POSTGRESQL, reason="SQLite has one process, and one transaction."
    ),
    pytest.mark.django_db(transaction=True),
]


def ask(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]


def test_a_connection_is_held_only_for_a_statement_or_a_transaction():
    Tenant.objects.count()
    assert connection.connection is None
    held = []
    with transaction.atomic():
        Tenant.objects.count()
        held.append(connection.connection)
        transaction.on_commit(lambda: held.append(connection.connection))
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        raise ZeroDivisionError
    assert [each is not None for each in (*held, connection.connection)] == [True, False, False]


@pytest.mark.parametrize(
    ("first", "second", "waits"), [("a", "a", True), ("a", "b", False), (None, "a", True), ("a", None, True)]
)
def test_transactions_wait_only_for_their_own_scope(first, second, waits):
    owners, began = {"a": uuid4(), "b": uuid4(), None: None}, threading.Event()

    def other():
        with scope.within(owners[second]), transaction.atomic():
            began.set()

    with ThreadPoolExecutor(1) as pool:
        with scope.within(owners[first]), transaction.atomic():
            done = pool.submit(tidily, other)
            assert began.wait(0.3 if waits else 60) != waits
        done.result()


def test_a_turn_shuts_out_other_processes_and_is_known_to_be_lost_with_its_connection(monkeypatch):
    def in_another_process(name):
        with monkeypatch.context() as other, ThreadPoolExecutor(1) as thread, ExitStack() as stack:
            other.setattr(locks, "_lines", [locks.Line()] * len(locks._lines))
            other.setattr(turns, "_locks", {})
            taken = thread.submit(stack.enter_context, turns.turn(name, 0)).result()
            thread.submit(stack.close).result()
            return taken

    with turns.turn("ours", 0), turns.turn("ours", 0) as again:
        assert again and not in_another_process("ours") and in_another_process("theirs")
        turns.require_unbroken()
        ours = "SELECT oid FROM pg_database WHERE datname = current_database()"
        holders = f"SELECT DISTINCT pid FROM pg_locks WHERE locktype = 'advisory' AND database = ({ours})"
        assert ask(f"SELECT count(pg_terminate_backend(pid)) FROM ({holders}) AS holders") == 1
        eventually(lambda: in_another_process("ours"))

        def noticed():
            try:
                turns.require_unbroken()
            except Conflict:
                return True

        eventually(noticed)
    assert in_another_process("ours")
