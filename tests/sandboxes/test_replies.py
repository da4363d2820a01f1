"""What a guest says is hostile, and what a command writes may be cut anywhere."""

import asyncio
import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandboxes import replies
from sandboxes.links import Link
from sandboxes.output import TEXT, Decoder
from sandboxes.text import shown
from space_runtime.wire import Channel, WireError

seeded = settings(derandomize=True, deadline=None, database=None)

ENTRY = {
    "name": "a",
    "path": "/a",
    "type": "file",
    "size": 1,
    "mode": 0o644,
    "modified_at": 1.5,
    "owner": "user",
    "target": None,
}
COMMAND = {
    "id": "1",
    "command": "ls",
    "pid": 2,
    "background": False,
    "started_at": 1.5,
    "ended_at": 2,
    "running": False,
    "exit_code": 0,
    "timed_out": False,
    "output_bytes": 0,
    "limit": None,
}
TERMINAL = {"name": "main", "cols": 80, "rows": 24, "viewers": 1}
HOSTILE = [None, True, -1, 10**400, 1e308, float("inf"), "\ud800", "x" * 100_000, [], [[]], {}, {"a": 1}]


@pytest.mark.parametrize(
    ("check", "honest"),
    [
        (replies.entry, ENTRY),
        (replies.command, COMMAND),
        (replies.unpacked, {"path": "/a", "entries": 1}),
        (lambda each: replies.terminals({"terminals": [each]})[0], TERMINAL),
    ],
)
def test_any_value_in_any_field_is_refused_or_made_harmless(check, honest):
    check(honest)
    for field in honest:
        for value in HOSTILE:
            try:
                checked = asdict(check(honest | {field: value}))
            except WireError as error:
                assert error.code == "protocol"
            else:
                text = json.dumps(checked, default=str, allow_nan=False, ensure_ascii=False)
                assert len(shown(text).encode()) < 400 and not isinstance(checked[field], list | dict)


def test_a_viewer_is_told_only_checked_messages():
    assert replies.terminal_message({"type": "reset", **TERMINAL}) == {
        "type": "reset",
        "cols": 80,
        "rows": 24,
    }
    for forged in ("paused", "attached", "error", [], None):
        assert replies.terminal_message({"type": forged}) is None
    with pytest.raises(WireError):
        replies.terminal_message({"type": "size", "cols": 10**6, "rows": 24})


@pytest.mark.parametrize(
    "item", [None, b"", b"\x03text", {"type": "gap", "bytes": -1}, {"type": "exited"}, {}]
)
def test_a_malformed_command_event_is_refused(item):
    with pytest.raises(WireError):
        replies.command_event(item)


def _stream_to(guest):
    loop = asyncio.get_running_loop()
    near = Channel(lambda data: loop.call_soon(far.feed, data), dialer=False)
    far = Channel(lambda data: loop.call_soon(near.feed, data), dialer=True, handler=guest)
    return replies.GuestStream(Link(None, near, loop), near.open("anything"))


async def test_an_endless_list_is_cut_and_a_dropped_stream_is_closed():
    left = asyncio.Event()

    async def endless(stream):
        try:
            while True:
                await stream.send(ENTRY)
        finally:
            left.set()

    assert len(await _stream_to(endless).replies(replies.entry)) == replies.MAX_LISTED
    await asyncio.wait_for(left.wait(), 60)


async def test_a_silent_guest_is_given_up():
    with pytest.raises(WireError) as raised:
        await _stream_to(lambda stream: asyncio.Event().wait()).reply(replies.entry, seconds=0.01)
    assert raised.value.code == "unresponsive"


@seeded
@given(st.text(), st.data())
def test_text_is_whole_however_its_bytes_are_cut(text, data):
    raw = text.encode()
    cut = data.draw(st.integers(0, len(raw)))
    reader = Decoder(TEXT, after_cut=False)
    head = reader.decode(raw[:cut])
    assert head + Decoder(TEXT, after_cut=True).decode(raw[cut - reader.held_back :], final=True) == text
    assert text.endswith(Decoder(TEXT, after_cut=True).decode(raw[cut:], final=True))
    assert head + reader.decode(raw[cut:], final=True) == text
