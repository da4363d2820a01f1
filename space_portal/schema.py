"""Starting Django on a database that is ours, and of our version."""

from space_portal.environment import SettingError

_OUR_TABLE = "tenants_tenant"
# What a first migration that was interrupted may have made before that.
_EARLY_TABLES = ("django_", "auth_")


def start_django(*, migrate: bool) -> None:
    import django
    from django.db import OperationalError, connection

    django.setup()
    from tenants.coordination import turns

    try:
        if connection.vendor == "postgresql":
            _dial_once()
        if migrate:
            with turns.alone("migrating", 3600):
                bring_up_to_date("default")
        elif _pending("default"):
            raise SettingError("The database is not set up for this version. Run `space migrate`.")
    except OperationalError as error:
        raise SettingError(f"The database can't be used: {error}") from None


def _dial_once() -> None:
    """The pool would only say that it timed out."""
    import psycopg
    from django.db import connection

    try:
        psycopg.connect(**connection.get_connection_params()).close()
    except psycopg.Error as error:
        raise SettingError(f"DATABASE_URL can't be used: {str(error).strip()}") from None


def bring_up_to_date(alias: str) -> None:
    from django.core.management import call_command

    if _pending(alias):
        call_command("migrate", database=alias, verbosity=0, interactive=False, skip_checks=True)


def _pending(alias: str) -> bool:
    from django.db import connections
    from django.db.migrations.executor import MigrationExecutor

    tables = connections[alias].introspection.table_names()
    if _OUR_TABLE not in tables and not all(name.startswith(_EARLY_TABLES) for name in tables):
        raise SettingError(
            "That database holds another program's tables. Is DATABASE_URL meant for this one?"
        )
    executor = MigrationExecutor(connections[alias])
    graph = executor.loader.graph
    if any(applied not in graph.nodes for applied in executor.loader.applied_migrations):
        raise SettingError("A newer version of Space Portal wrote this database. Upgrade to use it.")
    return bool(executor.migration_plan(graph.leaf_nodes()))
