import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sandboxes import pace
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


def test_routine_work_takes_few_places_and_waiting_for_a_node_takes_none():
    waiting, working, answered, finish = [], [], threading.Event(), threading.Event()

    def slow_node():
        with pace.routine(), pace.waiting():
            waiting.append(1)
            answered.wait(60)

    def busy():
        with pace.routine():
            working.append(1)
            finish.wait(60)

    with ThreadPoolExecutor(20) as pool:
        for work, begun, count in ((slow_node, waiting, 10), (busy, working, 4)):
            for _ in range(10):
                pool.submit(work)
            eventually(lambda: len(begun) >= count)  # noqa: B023
        assert not finish.wait(0.1) and len(working) == 4
        answered.set()
        finish.set()
    assert len(working) == 10
