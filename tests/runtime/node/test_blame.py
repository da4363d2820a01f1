import time
from types import SimpleNamespace

from space_runtime.node.cgroups import Cgroup
from space_runtime.node.inside.watch import InnerWatch
from space_runtime.node.limits import Limits
from space_runtime.node.notices import Notices
from tests.runtime.node.harness import LIMITS


def test_a_slow_clock_inside_does_not_blame_the_next_command_for_a_memory_hog():
    machine = SimpleNamespace(
        limits=Limits.from_spec(LIMITS),
        sandbox=SimpleNamespace(cgroup=Cgroup()),
        backend=SimpleNamespace(sees_layer=False),
        freezes=0,
    )
    notices = Notices(lambda: None)
    watch = InnerWatch(machine, SimpleNamespace(is_full=lambda: False), notices, None, None)
    behind = time.time() - 1
    exited = {"type": "exited", "started_at": behind, "ended_at": behind + 600}
    assert watch.name_limit(exited | {"exit_code": 137, "complaint": "memory"})["limit"] == "memory"
    assert watch.name_limit(exited | {"exit_code": 0})["limit"] is None
    assert [notice["limit"] for notice in notices.recent] == ["memory"]
