from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render

from dashboard import health
from dashboard.api.node_serializers import NewNodeSerializer, NodeChangesSerializer
from sandboxes.actions import nodes
from sandboxes.text import typed_labels
from tenants.access import PageRequest
from tenants.actions import operating
from tenants.api.serializers import validated
from tenants.pages.replies import done, from_htmx, newest_first, page

_TONES = {"connected": "good", "lost": "bad", "away": "warn"}


@page("GET")
def node_list(request: PageRequest) -> HttpResponse:
    operating.enter_as_operator(request.member)
    found = newest_first(request, nodes.all_nodes())
    context = {
        "nodes": found,
        "rows": [_row(node) for node in found.items],
        "version": settings.SPACE_VERSION,
    }
    return render(request, f"operator/{'nodes_live' if from_htmx(request) else 'nodes'}.html", context)


def _row(node: nodes.ListedNode) -> dict[str, Any]:
    state = nodes.state_of(node)
    figures = health.last_figures(node) if state == "connected" else None
    in_gib = {name.replace("_mb", "_gib"): mb / 1024 for name, mb in (figures or {}).items() if "_mb" in name}
    return {
        "node": node,
        "state": state,
        "tone": _TONES.get(state, ""),
        "health": figures and figures | in_gib,
    }


def _typed(request: PageRequest) -> dict[str, Any]:
    limits = {name: request.POST.get(name, "").strip() or None for name in ("max_sessions", "max_memory_mb")}
    return limits | {"labels": typed_labels(request.POST.get("labels", "").splitlines())}


@page("GET", "POST")
def add(request: PageRequest) -> HttpResponse:
    operating.enter_as_operator(request.member)
    if request.method == "GET":
        return render(
            request, "operator/node_form.html", {"tenants": operating.all_tenants().order_by("name")}
        )
    whose = {"name": request.POST.get("name", ""), "tenant": request.POST.get("tenant") or None}
    node, token = nodes.invite(**validated(NewNodeSerializer, _typed(request) | whose))
    hours = int(nodes.TOKEN_LIFETIME.total_seconds() / 3600)
    context = {"node": node, "token": token, "hours": hours, "url": settings.SPACE_PUBLIC_URL}
    response = render(request, "operator/node_invited.html", context)
    response["HX-Trigger"] = "slow-tick"
    return response


@page("GET", "POST")
def edit(request: PageRequest, id: UUID) -> HttpResponse:
    operating.enter_as_operator(request.member)
    node = nodes.find_node(id)
    if request.method == "GET":
        labels = "\n".join(f"{name}={value}" for name, value in node.labels.items())
        return render(request, "operator/node_form.html", {"node": node, "labels": labels})
    nodes.change(node, **validated(NodeChangesSerializer, _typed(request)))
    return done("Node saved.")


@page("GET", "POST")
def drain(request: PageRequest, id: UUID) -> HttpResponse:
    operating.enter_as_operator(request.member)
    node = nodes.find_node(id)
    if request.method == "GET":
        return render(request, "operator/node_drain.html", {"node": node})
    nodes.drain(node, force="force" in request.POST)
    return done("The node is being drained.")


@page("POST")
def reopen(request: PageRequest, id: UUID) -> HttpResponse:
    operating.enter_as_operator(request.member)
    nodes.end_drain(nodes.find_node(id))
    return done("The node takes sessions again.")


@page("GET", "POST")
def revoke(request: PageRequest, id: UUID) -> HttpResponse:
    operating.enter_as_operator(request.member)
    node = nodes.find_node(id)
    if request.method == "GET":
        return render(request, "operator/node_revoke.html", {"node": node})
    nodes.revoke(node)
    return done("Node revoked.")
