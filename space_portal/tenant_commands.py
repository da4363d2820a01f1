"""`space tenant list` and `space tenant quota`. Whoever has the data folder is the operator."""

import argparse
import json
from typing import Any

from dashboard.api.operator import described
from dashboard.api.quota_serializers import QuotaChangesSerializer
from tenants import audit
from tenants.actions import operating
from tenants.errors import Invalid
from tenants.models import Tenant
from tenants.quotas import KINDS, REQUESTS, STORAGE


def list_tenants() -> int:
    for tenant in operating.all_tenants().order_by("created_at"):
        _show(tenant)
    return 0


def set_quotas(options: argparse.Namespace) -> int:
    given = {kind.name: getattr(options, kind.name) for kind in KINDS}
    given[STORAGE.name] = given[STORAGE.name] or options.megabytes
    wish = {name: None if text == "default" else text for name, text in given.items() if text is not None}
    if not (checker := QuotaChangesSerializer(data=wish)).is_valid():
        name, complaints = next(iter(checker.errors.items()))
        raise Invalid(f"--{name.replace('_', '-')}: {complaints[0]}")
    with audit.acting_as(audit.Actor("operator", name="The command line")):
        _show(operating.set_quotas(options.tenant, **checker.validated_data))
    return 0


def _show(tenant: Tenant) -> None:
    shown: dict[str, Any] = described(tenant)
    del shown["quotas"][REQUESTS.name]["used"]  # Only the running portal knows.
    print(json.dumps(shown))
