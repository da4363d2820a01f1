"""`space tenant`. Imports wait until Django has been started on the data folder."""

import argparse
import json
from typing import TYPE_CHECKING, Any
from uuid import UUID

from space_portal.data_folder import DataFolder
from space_portal.operator import as_operator
from tenants.errors import Invalid

if TYPE_CHECKING:
    from tenants.models import Tenant

_QUOTAS = ("sessions", "memory_mb", "cpus", "storage_mb", "requests_per_minute")


def add_parsers(commands: Any, common: argparse.ArgumentParser) -> None:
    actions = commands.add_parser("tenant", help="manage tenants").add_subparsers(
        required=True, metavar="ACTION"
    )
    create = actions.add_parser("create", parents=[common], help="add a tenant; prints its id and an API key")
    create.add_argument("name", metavar="NAME")
    create.set_defaults(run=_create)
    actions.add_parser("list", parents=[common], help="print each tenant's quotas").set_defaults(run=_list)
    quota = actions.add_parser("quota", parents=[common], help="set a tenant's quotas")
    quota.add_argument("tenant", type=UUID, metavar="ID")
    for name in _QUOTAS:
        quota.add_argument(_flag(name), metavar="N", help="0 for none, or `default`")
    quota.set_defaults(run=_set_quotas)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _create(folder: DataFolder, options: argparse.Namespace) -> int:
    folder.create()
    folder.open_database()

    from django.db import transaction

    from tenants.actions.api_keys import create_api_key
    from tenants.actions.tenants import create_tenant

    with as_operator(), transaction.atomic():
        owner = create_tenant(options.name)
        _, secret = create_api_key(owner, "First key")
    print(json.dumps({"id": str(owner.tenant_id), "api_key": secret}))
    return 0


def _list(folder: DataFolder, options: argparse.Namespace) -> int:
    folder.open_existing()

    from tenants.actions.operating import all_tenants

    for tenant in all_tenants().order_by("created_at"):
        _show(tenant)
    return 0


def _set_quotas(folder: DataFolder, options: argparse.Namespace) -> int:
    folder.open_existing()

    from dashboard.api.quota_serializers import QuotaChangesSerializer
    from tenants.actions.operating import set_quotas

    given = {name: text for name in _QUOTAS if (text := getattr(options, name)) is not None}
    checker = QuotaChangesSerializer(
        data={name: None if text == "default" else text for name, text in given.items()}
    )
    if not checker.is_valid():
        name, complaints = next(iter(checker.errors.items()))
        raise Invalid(f"{_flag(name)}: {complaints[0]}")
    with as_operator():
        _show(set_quotas(options.tenant, **checker.validated_data))
    return 0


def _show(tenant: "Tenant") -> None:
    from dashboard.api.operator import described

    shown = described(tenant)
    del shown["quotas"]["requests_per_minute"]["used"]  # Only the running portal knows.
    print(json.dumps(shown))
