from space_runtime.wire.framing import MAX_PAYLOAD
from space_runtime.wire.outbox import Outbox


async def test_waiting_frames_leave_together_in_order_and_within_a_limit():
    outbox, largest = Outbox(), bytes(MAX_PAYLOAD + 11)
    for frame in (b"one", b"two", largest, b"three", b"four"):
        outbox.put(frame)
    assert [await outbox.take() for _ in range(3)] == [b"onetwo", largest, b"threefour"]
