"""Does the dashboard cost the same when there is a hundred times more? See docs/performance.md.

Run it from the checkout, in the test environment: `python -m benchmarks.scaling`.
"""

import io
import os
import statistics
import sys
import tarfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import django
import httpx

from tests.support.portal import Portal

ROUNDS = 41
TARGET = 2.0


@dataclass(frozen=True)
class Call:
    """A GET under /api/v1 with a key, or under /app as that key's member."""

    key: str
    path: str


@dataclass(frozen=True)
class Row:
    name: str
    small: Call
    large: Call


def timelines(portal: Portal) -> Iterator[Row]:
    from sandboxes.models import Session
    from tests.snapshots.filling import fill_history

    def timeline(count: int) -> Call:
        session = _new_session(portal.api)
        portal.api.post(f"/sessions/{session}/pause").raise_for_status()
        fill_history(Session.objects.get(pk=session), count)
        return Call(portal.api_key, f"/api/v1/sessions/{session}/timeline")

    yield Row("Timeline, 100 and 10,080 snapshots", timeline(100), timeline(10_080))


def lists(portal: Portal) -> Iterator[Row]:
    from sandboxes.models import Session

    def tenant_with(count: int) -> str:
        api = portal.new_tenant(f"{count} sessions")
        first = _new_session(api)
        api.post(f"/sessions/{first}/pause").raise_for_status()
        model = Session.objects.filter(pk=first).values().get()
        copies = (model | {"id": uuid.uuid4(), "name": f"task-{number}"} for number in range(1, count))
        Session.objects.bulk_create(Session(**copy) for copy in copies)
        return str(api.api_key)

    few, many = tenant_with(100), tenant_with(10_000)
    for name, path in (("List by REST", "/api/v1/sessions"), ("List as a page", "/app/sessions")):
        yield Row(f"{name}, 100 and 10,000 sessions", Call(few, path), Call(many, path))


def diffs(portal: Portal) -> Iterator[Row]:
    def one_change_among(count: int) -> tuple[str, str]:
        session = f"/sessions/{_new_session(portal.api)}"
        archive = _project(count)
        portal.api.put(
            f"{session}/files/archive?path=project", content=archive, timeout=900
        ).raise_for_status()
        before = _post(portal.api, f"{session}/snapshots")["id"]
        _post(portal.api, f"{session}/commands", command="echo 'changed = True' >> project/0/7.py")
        after = _post(portal.api, f"{session}/snapshots")["id"]
        span = f"from={before}&to={after}"
        assert portal.api.get(f"{session}/diff?{span}").text.count("diff --git") == 1
        return f"/api/v1{session}", span

    both = [one_change_among(500), one_change_among(50_000)]
    for name, route, to_now in (
        ("Patch", "diff", False),
        ("Tree", "comparison", False),
        ("Patch to now", "diff", True),
    ):
        paths = (f"{base}/{route}?{span.partition('&')[0] if to_now else span}" for base, span in both)
        yield Row(
            f"{name}, one change in 500 and 50,000 files", *(Call(portal.api_key, path) for path in paths)
        )


def _post(api: httpx.Client, path: str, **fields: Any) -> Any:
    return api.post(path, json=fields, timeout=900).raise_for_status().json()


def _new_session(api: httpx.Client) -> str:
    return str(_post(api, "/sessions", snapshot_interval=0)["id"])


def _project(count: int) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for number in range(count):
            text = "".join(f"value_{number}_{line} = {line}\n" for line in range(20)).encode()
            info = tarfile.TarInfo(f"{number // 100}/{number % 100}.py")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text))
    return buffer.getvalue()


def _prepare(portal: Portal, call: Call) -> tuple[Callable[[], object], int]:
    """A function that makes the call over HTTP, and the number of queries that the call takes."""
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from tenants.models import ApiKey
    from tenants.tokens import digest

    inside, headers = Client(HTTP_HOST="127.0.0.1"), {}
    if call.path.startswith("/app"):
        inside.force_login(ApiKey.objects.get(digest=digest(call.key)).member.user)
    else:
        headers["Authorization"] = f"Bearer {call.key}"
    outside = httpx.Client(headers=headers, cookies={name: c.value for name, c in inside.cookies.items()})

    def request() -> object:
        return outside.get(portal.url + call.path, timeout=120).raise_for_status()

    request()
    # Only the portal's own process can reach a node.
    if "/diff" in call.path or "/comparison" in call.path:
        return request, 0
    with CaptureQueriesContext(connection) as queries:
        assert inside.get(call.path, headers=headers).status_code == 200
    return request, len(queries)


def measure(portal: Portal, row: Row) -> bool:
    sides = [_prepare(portal, call) for call in (row.small, row.large)]
    seconds: list[list[float]] = [[], []]
    # In turns, so that whatever else the machine does falls on both alike.
    for _ in range(ROUNDS):
        for (request, _), taken in zip(sides, seconds, strict=True):
            began = time.perf_counter()
            request()
            taken.append(time.perf_counter() - began)
    small, large = (statistics.median(taken) * 1000 for taken in seconds)
    few, many = (queries for _, queries in sides)
    counts = f"{few} and {many}" if few else ""
    print(f"| {row.name} | {small:.1f} | {large:.1f} | {large / small:.2f} | {counts} |", flush=True)
    return large / small <= TARGET and many <= few


def main() -> int:
    portal = Portal()
    try:
        portal.start()
        os.environ.update(SPACE_DATA_DIR=str(portal.data_dir), DJANGO_SETTINGS_MODULE="space_portal.settings")
        django.setup()
        print("| Work | Small, ms | Large, ms | Ratio | Queries |\n|---|---|---|---|---|")
        parts = [
            part for part in (timelines, lists, diffs) if part.__name__ in (sys.argv[1:] or [part.__name__])
        ]
        met = [measure(portal, row) for part in parts for row in part(portal)]
    finally:
        portal.close()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
