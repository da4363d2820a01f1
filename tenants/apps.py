from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        import_module("tenants.api.schema")  # Its classes register themselves.
        guards = import_module("tenants.audit.guards")
        pre_migrate.connect(guards.lift, self)
        post_migrate.connect(guards.install, self)
