import asyncio
from types import SimpleNamespace

import pytest

from space_runtime.guest.rest import Rest
from space_runtime.node.activity import Activity


@pytest.mark.asyncio
@pytest.mark.parametrize(("read", "wanted"), [("another tree", True), (None, False)])
async def test_a_change_that_a_reader_takes_first_still_gets_its_snapshot(read, wanted):
    loop, looked = asyncio.get_running_loop(), asyncio.Event()
    activity = Activity(lambda: loop.call_soon_threadsafe(looked.set) and False, lambda: None)
    with activity.reading():
        activity.journal.note_file_call("write a", 1)
        await looked.wait()
        await asyncio.sleep(0.05)
        activity.stored_tree = read
    await activity.unsaved._looking
    assert (activity.unsaved.wanted, bool(activity.journal.authors())) == (wanted, wanted)


@pytest.mark.parametrize(
    ("waited", "waits", "change", "ran"),
    [
        ({2}, {2}, {}, False),
        (set(), set(), {"cpu_ticks": 5}, False),
        (set(), {2}, {}, True),
        ({2}, set(), {}, True),
        ({2}, {2}, {"threads": 2}, True),
        ({2}, {2}, {"cpu_ticks": 8}, True),
        ({2}, {2, 3}, {"pid": 3}, True),
    ],
)
def test_a_tick_is_no_work_only_after_a_save_in_a_process_that_waited(waited, waits, change, ran):
    rest, process = Rest(), {"pid": 2, "threads": 1, "cpu_ticks": 6}
    after = [SimpleNamespace(**process | change)]
    rest.have_run([SimpleNamespace(**process)], {}, waited, woken=False)
    assert rest.have_run(after, {2: 5}, waits, woken=True) == ran
    assert rest.have_run(after, {2: 5}, waits, woken=False) == (after[0].cpu_ticks != 5)
