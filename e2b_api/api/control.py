"""The control plane: sandboxes and their snapshots."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from django.conf import settings
from django.db.models import Q, QuerySet
from rest_framework.response import Response

from builds.access import access_template
from builds.actions.templates import delete_template
from e2b_api import access
from e2b_api.access import access_sandbox
from e2b_api.actions import network, sandboxes
from e2b_api.actions.metrics import Metric, metrics_of
from e2b_api.actions.snapshots import create_snapshot
from e2b_api.api import requests
from e2b_api.api.base import E2bView
from e2b_api.models import PAUSED, AtDeadline, KeptSnapshot, Sandbox
from ports.admission import TRAFFIC_PREFIX
from sandboxes.access import visible_sessions
from sandboxes.actions.sessions import delete_session
from sandboxes.filters import Filters
from sandboxes.limits import MAX_LABELS
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.serializers import filters, validated
from tenants.errors import Invalid, NotFound, SpaceError
from tenants.models import Member
from tenants.rights import Right

# The SDKs choose their features by it.
_ENVD_VERSION = "0.6.4"
_MIB = 2**20


def _names(sandbox: Sandbox) -> dict[str, Any]:
    return {
        "sandboxID": str(sandbox.pk),
        "templateID": sandbox.template_id,
        "alias": sandbox.template_id,
        "clientID": "space-portal",
        "envdVersion": _ENVD_VERSION,
        # Without it, an SDK would send traffic and tokens to E2B's own domain.
        "domain": urlsplit(settings.SPACE_PREVIEW_URL).netloc,
    }


def _handle(member: Member, sandbox: Sandbox) -> dict[str, Any]:
    ticket = sandboxes.ticket_of(member, sandbox).pk
    return _names(sandbox) | {
        "envdAccessToken": access.token(ticket, access.ENVD_PREFIX),
        "trafficAccessToken": access.token(ticket, TRAFFIC_PREFIX),
    }


def _info(sandbox: Sandbox) -> dict[str, Any]:
    session = sandbox.session
    return _names(sandbox) | {
        "state": "paused" if sandbox.paused else "running",
        "startedAt": session.created_at,
        "endAt": sandbox.ends_at,
        "cpuCount": math.ceil(session.limits["cpus"]),
        "memoryMB": session.limits["memory_mb"],
        "diskSizeMB": session.limits["disk_mb"],
        "metadata": session.labels,
        "pausedRetentionSeconds": None,
        "expiresAt": None,
    }


def paged(rows: QuerySet[Any], by: str, asked: dict[str, Any], show: Callable[[Any], Any]) -> Response:
    """The token is the time of the last row, which no two share."""
    rising = asked.get("order") == "asc"
    if after := asked.get("nextToken"):
        rows = rows.filter(**{f"{by}__{'gt' if rising else 'lt'}": after})
    found = list(rows.order_by(by if rising else f"-{by}")[: asked["limit"] + 1])
    page, headers = found[: asked["limit"]], {}
    if len(found) > len(page):
        headers["X-Next-Token"] = f"{attrgetter(by.replace('__', '.'))(page[-1]):%Y-%m-%dT%H:%M:%S.%fZ}"
    return Response([show(each) for each in page], headers=headers)


class SandboxesView(E2bView):
    def get(self, request: ApiRequest) -> Response:
        asked = filters(requests.SandboxesQuery, request)
        pairs = parse_qsl(asked["metadata"], keep_blank_values=True)
        if len(pairs) > MAX_LABELS:
            raise Invalid(f"metadata: At most {MAX_LABELS} names.")
        labelled = Filters(labels=tuple(f"{unquote(name)}={unquote(value)}" for name, value in pairs))
        rows = access.visible_sandboxes(request.member).filter(
            session__in=labelled.narrow(visible_sessions(request.member)).values("pk")
        )
        states = ",".join(request.query_params.getlist("state")) or asked["state"]
        rows = rows if "paused" in states else rows.exclude(PAUSED)
        rows = rows if "running" in states else rows.filter(PAUSED)
        for name, lookup in {"startedAfter": "session__created_at__gte", "template": "template_id"}.items():
            rows = rows.filter(**{lookup: asked[name]}) if name in asked else rows
        return paged(rows, "session__created_at", asked, _info)

    @idempotent
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.WORK)
        made = sandboxes.create_sandbox(
            request.member, **validated(requests.NewSandboxSerializer, request.data)
        )
        return Response(_handle(request.member, made), status=201)


class SandboxView(E2bView):
    counts_as = "sessions/<uuid:id>"

    def get(self, request: ApiRequest, id: str) -> Response:
        sandbox = access_sandbox(request.member, id, need=Right.SEE)
        closed, kills = sandbox.session.own_rules_only, sandbox.at_deadline == AtDeadline.KILL
        rules = {"allowOut": network.allowed_hosts(sandbox.session), "denyOut": network.EVERYTHING[:closed]}
        more = {
            "allowInternetAccess": not closed,
            "network": {**rules, "allowPublicTraffic": False},
            "lifecycle": {"autoResume": sandbox.auto_resume, "onTimeout": "kill" if kills else "pause"},
        }
        return Response(_info(sandbox) | more)

    def delete(self, request: ApiRequest, id: str) -> Response:
        delete_session(access_sandbox(request.member, id, need=Right.WORK).session)
        return Response(status=204)


class ConnectView(E2bView):
    def post(self, request: ApiRequest, id: str) -> Response:
        sandbox = access_sandbox(request.member, id, need=Right.WORK)
        sandboxes.connect(sandbox, validated(requests.ConnectSerializer, request.data)["timeout"])
        return Response(_handle(request.member, sandbox))


class TimeoutView(E2bView):
    def post(self, request: ApiRequest, id: str) -> Response:
        sandbox = access_sandbox(request.member, id, need=Right.WORK)
        sandboxes.set_timeout(sandbox, validated(requests.TimeoutSerializer, request.data)["timeout"])
        return Response(status=204)


class PauseView(E2bView):
    counts_as = "sessions/<uuid:id>/pause"

    def post(self, request: ApiRequest, id: str) -> Response:
        sandbox = access_sandbox(request.member, id, need=Right.WORK)
        sandboxes.pause(sandbox, memory=validated(requests.SavingSerializer, request.data)["memory"])
        return Response(status=204)


class ForkView(E2bView):
    @idempotent
    def post(self, request: ApiRequest, id: str) -> Response:
        member, sandbox = request.member, access_sandbox(request.member, id, need=Right.WORK)
        asked = validated(requests.ForkRequest, request.data)
        outcomes = [
            {"error": {"code": each.status, "message": each.message}}
            if isinstance(each, SpaceError)
            else {"sandbox": _handle(member, each)}
            for each in sandboxes.fork(member, sandbox, count=asked["count"], seconds=asked["timeout"])
        ]
        return Response(outcomes, status=201)


class NetworkView(E2bView):
    def put(self, request: ApiRequest, id: str) -> Response:
        session = access_sandbox(request.member, id, need=Right.WORK).session
        network.replace(request.member, session, requests.network_wish(request.data))
        return Response(status=204)


class MetricsView(E2bView):
    def get(self, request: ApiRequest, id: str) -> Response:
        session = access_sandbox(request.member, id, need=Right.SEE).session
        limits = session.limits

        def show(metric: Metric) -> dict[str, Any]:
            return {
                "timestamp": datetime.fromtimestamp(metric.at, UTC),
                "timestampUnix": metric.at,
                "cpuCount": math.ceil(limits["cpus"]),
                "cpuUsedPct": round(100 * metric.cores / limits["cpus"], 2),
                "memUsed": int(metric.memory_mb * _MIB),
                "memTotal": limits["memory_mb"] * _MIB,
                "memCache": 0,
                "diskUsed": int(metric.disk_mb * _MIB),
                "diskTotal": limits["disk_mb"] * _MIB,
            }

        return Response(
            [show(each) for each in metrics_of(session, **filters(requests.MetricsQuery, request))]
        )


def _snapshot(kept: KeptSnapshot) -> dict[str, Any]:
    return {"snapshotID": kept.name or str(kept.pk), "names": [kept.name] if kept.name else []}


class NewSnapshotView(E2bView):
    @idempotent
    def post(self, request: ApiRequest, id: str) -> Response:
        session = access_sandbox(request.member, id, need=Right.WORK).session
        kept = create_snapshot(request.member, session, **validated(requests.SavingSerializer, request.data))
        return Response(_snapshot(kept), status=201)


class SnapshotsView(E2bView):
    def get(self, request: ApiRequest) -> Response:
        asked, rows = filters(requests.SnapshotsQuery, request), access.visible_snapshots(request.member)
        rows = (
            rows.filter(Q(name=asked["name"]) | Q(pk=access.as_id(asked["name"])))
            if "name" in asked
            else rows
        )
        rows = (
            rows.filter(sandbox_id__in=[access.as_id(asked["sandboxID"])]) if "sandboxID" in asked else rows
        )
        return paged(rows, "template__created_at", asked, _snapshot)


class SnapshotView(E2bView):
    def delete(self, request: ApiRequest, id: str) -> Response:
        if (kept := access.find_snapshot(request.member, id)) is None:
            raise NotFound("The snapshot was not found.")
        delete_template(access_template(request.member, kept.pk, need=Right.WORK))
        return Response(status=204)
