"""Which backend and node a request gets, with offers that this machine's one node can't make."""

import pytest
from django.utils import timezone

from sandboxes import lifecycle, links, orders
from sandboxes.fleet import moving, offers, placement, reports
from sandboxes.limits import default_limits
from sandboxes.models import EventKind, Node, PauseReason, State
from space_runtime.wire import WireError
from tenants.actions.tenants import update_tenant
from tenants.errors import SpaceError
from tests.snapshots.stored import NOWHERE, ago

USUAL_LEVELS = {"gvisor": "user_kernel", "microvm": "vm"}


def said(name, level=None):
    return {
        "name": name,
        "level": level or USUAL_LEVELS.get(name, "container"),
        "isolation": "",
        "memory_snapshots": name in USUAL_LEVELS,
        "losses": [],
        "enforcement": {},
    }


@pytest.fixture
def node(past, monkeypatch):
    """`node("gvisor", "kubernetes:vm")` adds one that offers these."""
    Node.objects.update(backends=[])
    linked = []
    monkeypatch.setattr(links, "linked_nodes", lambda wait=False: linked)

    def add(*backends, connected=True, **fields):
        made = Node.objects.create(
            name=f"node-{Node.objects.count()}",
            backends=[said(*each.split(":")) for each in backends],
            template_address=NOWHERE,
            greeted_at=timezone.now(),
            local=True,
            **fields,
        )
        linked.extend([made.pk] if connected else [])
        return made

    return add


def put_on(past, node, backend, level, **fields):
    fields |= {"node": node, "backend": backend, "level": level, "limits": default_limits()}
    for name, value in fields.items():
        setattr(past.session, name, value)
    past.session.save()
    return past.session


def refusal(call, *arguments, **options):
    with pytest.raises(SpaceError) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    ("offered", "minimum", "wish", "expected"),
    [
        ("microvm namespaces gvisor", "container", {}, "gvisor user_kernel"),
        ("namespaces kubernetes microvm", "container", {}, "microvm vm"),
        ("gvisor kubernetes:vm microvm", "vm", {}, "microvm vm"),
        ("gvisor kubernetes:vm", "vm", {}, "kubernetes vm"),
        ("microvm gvisor", "container", {"minimum_isolation": "vm"}, "microvm vm"),
        ("microvm gvisor", "container", {"minimum_isolation": "container"}, "gvisor user_kernel"),
        ("microvm gvisor", "vm", {"minimum_isolation": "container"}, "microvm vm"),
        ("namespaces gvisor", "container", {"backend": "namespaces"}, "namespaces container"),
        ("kubernetes kubernetes:vm", "container", {"backend": "kubernetes"}, "kubernetes vm"),
        (
            "kubernetes kubernetes:vm",
            "container",
            {"backend": "kubernetes", "minimum_isolation": "container"},
            "kubernetes container",
        ),
        ("microvm gvisor", "container", {"preferred": "microvm"}, "microvm vm"),
        ("namespaces gvisor", "container", {"preferred": "namespaces"}, "gvisor user_kernel"),
    ],
)
def test_what_a_request_gets(past, node, offered, minimum, wish, expected):
    for each in offered.split():
        node(each)
    update_tenant(past.member, minimum_isolation=minimum)
    assert offers.route(past.tenant, **wish) == offers.Route(*expected.split())


@pytest.mark.parametrize(
    ("minimum", "wish", "code", "words"),
    [
        ("container", {"backend": "microvm"}, "backend_not_offered", "SPACE_MICROVM_EMULATION=1"),
        ("container", {"backend": "kubernetes"}, "backend_not_offered", "docs/kubernetes.md"),
        ("user_kernel", {"backend": "other"}, "invalid", "Choose from: gvisor."),
        ("container", {"minimum_isolation": "vm"}, "backend_not_offered", "SPACE_BACKENDS"),
        ("vm", {}, "backend_not_offered", "the tenant's minimum level of isolation, vm"),
        ("user_kernel", {"backend": "namespaces"}, "below_minimum_isolation", "Choose from: gvisor."),
        ("container", {"backend": "gvisor", "minimum_isolation": "vm"}, "invalid", "of this request, vm"),
    ],
)
def test_a_refusal_says_what_to_do(past, node, minimum, wish, code, words):
    node("gvisor", "namespaces")
    update_tenant(past.member, minimum_isolation=minimum)
    error = refusal(offers.route, past.tenant, **wish)
    assert error.code == code and words in error.message


@pytest.mark.parametrize("obstacle", [{"connected": False}, {"max_sessions": 0}])
def test_a_full_or_absent_node_never_means_weaker_isolation(past, node, obstacle):
    strong = node("gvisor", "kubernetes:vm", **obstacle)
    node("namespaces", "kubernetes")
    assert offers.route(past.tenant).backend == "gvisor"
    for backend, level in (("gvisor", "user_kernel"), ("kubernetes", "vm")):
        assert refusal(placement.choose, put_on(past, strong, backend, level)).code == "no_room"


def test_a_session_takes_on_the_level_of_its_node_and_never_a_lower_one(past, node):
    weak, strong = node("kubernetes", connected=False), node("kubernetes:vm")
    lifecycle.begin_resume(session := put_on(past, weak, "kubernetes", "container"))
    assert (session.node, session.level) == (strong, "vm")
    session.node.backends = [said("kubernetes")]
    with pytest.raises(WireError, match="no longer offers kubernetes at the level vm"):
        placement.require_level(session)


def test_a_failover_does_not_start_a_session_below_the_minimum(past, node):
    lost = node("namespaces", connected=False, leased_until=ago(hours=1))
    Node.objects.filter(pk=lost.pk).update(local=False)
    node("namespaces", "gvisor")
    update_tenant(past.member, minimum_isolation="user_kernel")
    session = put_on(past, lost, "namespaces", "container", state=State.RUNNING, epoch=1)
    moving._leave_lost_node(session)
    moving._go_on(session)
    assert (session.state, session.pause_reason, session.epoch) == ("paused", "isolation", 1)


@pytest.mark.parametrize("level", [{}, {"level": "of the future"}, {"level": ["vm"]}])
def test_a_hello_without_a_known_level_counts_as_a_container(level):
    backend = {name: value for name, value in said("microvm").items() if name != "level"} | level
    hello = {"version": "1", "template": None, "backends": [backend], "problems": []}
    assert reports.hello(hello)["backends"][0]["level"] == "container"


@pytest.mark.parametrize("files_lost", [True, False])
def test_files_are_called_saved_only_if_they_outlived_their_sandbox(past, node, monkeypatch, files_lost):
    last = past.save(ago(minutes=1))
    session = put_on(past, node("kubernetes"), "kubernetes", "container", state=State.RUNNING)
    status = {"session": "", "state": "stopped", "reason": "The pod was evicted.", "files_lost": files_lost}
    monkeypatch.setattr(orders, "status", lambda _: status)
    monkeypatch.setattr(orders, "pause", lambda *_, **__: orders.Saved(last.manifest, last.tree, False))
    monkeypatch.setattr(orders, "release", lambda *_: None)
    lifecycle.pause(session, PauseReason.STOPPED)
    [event] = session.events.all()
    assert event.kind == (EventKind.FILES_LOST if files_lost else EventKind.PROCESSES_LOST)
    assert ("Its files are saved" in event.message) != files_lost and "evicted" in event.message
