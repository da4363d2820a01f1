import threading
from functools import partial

from sandboxes.lanes import Lanes
from tests.support import eventually


def test_a_stuck_node_holds_up_only_its_own_and_waiting_work_is_done_once():
    lanes, go, began, done = Lanes("test", 1), threading.Event(), threading.Event(), []
    lanes.soon("stuck", "a", lambda: (began.set(), go.wait(60)))
    assert began.wait(60)
    for subject in "abab":
        lanes.soon("stuck", subject, partial(done.append, subject))
    lanes.soon("other", "a", partial(done.append, "other"))
    eventually(lambda: done == ["other"])
    go.set()
    eventually(lambda: not lanes._lanes)
    assert done == ["other", "a", "b"]
