"""Many flow-controlled streams over one link. The transport is the caller's business."""

from __future__ import annotations

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NoReturn

from space_runtime.wire.errors import ProtocolError, WireError
from space_runtime.wire.framing import MAX_PAYLOAD, Decoder, Frame, Kind

log = logging.getLogger(__name__)

Message = dict[str, Any]
Handler = Callable[["Stream"], Awaitable[Message | None]]

# What a sender may have in flight on one stream. Each frame also costs a fixed amount, so that a
# flood of tiny frames holds no more memory than a few large ones.
WINDOW = 1024 * 1024
FRAME_COST = 64
MAX_ERROR_TEXT = 2000

# A narrow stream keeps little in flight, so that what a person sees is never far behind.
NARROW_WINDOW = 32 * 1024


def _encode(message: Message) -> bytes:
    # File names that aren't UTF-8 hold lone surrogates, which this handler writes as JSON escapes.
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"))
    payload = text.encode("utf-8", "backslashreplace")
    if len(payload) > MAX_PAYLOAD:
        raise WireError("too_large", f"The message is {len(payload)} bytes; the limit is {MAX_PAYLOAD}.")
    return payload


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _decode(payload: bytes) -> Message:
    try:
        message = json.loads(payload.decode(), parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        raise ProtocolError("A message is not valid JSON.") from None
    if not isinstance(message, dict):
        raise ProtocolError("A message is not a JSON object.")
    return message


class Stream:
    """One request with its traffic in both directions: bytes and JSON messages, in order.

    Use it as a context manager, or close it. Only one task may receive at a time.
    """

    def __init__(self, channel: Channel, number: int, op: str, args: Message) -> None:
        self.op = op
        self.args = args
        self._channel = channel
        self._number = number
        self.received_bytes = 0
        self._inbox: deque[Frame] = deque()
        self._send_credit = WINDOW
        self._receive_credit = WINDOW
        self._consumed = 0
        self._most_in_flight = WINDOW
        self._peer_ended = asyncio.Event()
        self._error: WireError | None = None
        self._closed = False
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close(WireError("cancelled", "The other side stopped listening."))

    async def __aiter__(self) -> AsyncIterator[bytes | Message]:
        while (item := await self.receive()) is not None:
            yield item

    async def send(self, item: bytes | Message) -> None:
        """Wait until the peer has room, then send. Bytes up to MAX_PAYLOAD arrive in one piece."""
        if isinstance(item, dict):
            await self._send(Kind.MESSAGE, _encode(item))
            return
        for start in range(0, len(item), MAX_PAYLOAD):
            await self._send(Kind.DATA, item[start : start + MAX_PAYLOAD])

    def narrow(self) -> None:
        """Trade throughput for freshness in what this side sends."""
        self._most_in_flight = NARROW_WINDOW

    def end(self) -> None:
        """Say that this side has sent everything. It can still receive."""
        if not self._closed:
            self._emit(Kind.END)

    def close(self, error: WireError | None = None) -> None:
        """Finish both directions. The peer reads what was sent, then sees the error, if any."""
        if self._closed:
            return
        reason = _encode({"code": error.code, "message": error.message[:MAX_ERROR_TEXT]}) if error else b""
        self._emit(Kind.CLOSE, reason)
        self._finish(error)

    async def receive(self) -> bytes | Message | None:
        """The next item, or None once the peer has ended. Raises the peer's error."""
        while not self._inbox:
            if self._error:
                raise self._error
            if self._peer_ended.is_set():
                return None
            self._readable.clear()
            await self._readable.wait()
        frame = self._inbox.popleft()
        self._consumed += len(frame.payload) + FRAME_COST
        if self._consumed >= NARROW_WINDOW // 2 and not self._closed:
            self._emit(Kind.CREDIT, self._consumed.to_bytes(4))
            self._receive_credit += self._consumed
            self._consumed = 0
        if frame.kind is Kind.DATA:
            return frame.payload
        try:
            return _decode(frame.payload)
        except ProtocolError as error:
            raise WireError("protocol", str(error)) from None

    async def all_received(self) -> None:
        """Wait until the peer has ended. What it sent can still be read, even after closing."""
        await self._peer_ended.wait()

    async def reply(self) -> Message:
        """The next item, which must be a message."""
        item = await self.receive()
        if not isinstance(item, dict):
            raise WireError("protocol", f"{self.op} got no proper reply.")
        return item

    @property
    def _in_flight(self) -> int:
        return WINDOW - self._send_credit

    async def _send(self, kind: Kind, payload: bytes) -> None:
        cost = len(payload) + FRAME_COST
        while not self._closed and (self._send_credit < cost or self._in_flight >= self._most_in_flight):
            self._writable.clear()
            await self._writable.wait()
        if self._closed:
            raise self._error or WireError("closed", "The stream is closed.")
        self._send_credit -= cost
        self._emit(kind, payload)

    def _emit(self, kind: Kind, payload: bytes = b"") -> None:
        self._channel._write(Frame(kind, self._number, payload).encode())

    def _deliver(self, frame: Frame) -> None:
        if frame.kind is Kind.CREDIT:
            self._send_credit += int.from_bytes(frame.payload[:4])
            if self._send_credit > WINDOW:
                raise ProtocolError("The peer granted more than a window.")
            self._writable.set()
        elif frame.kind is Kind.CLOSE:
            self._finish(_read_error(frame.payload))
        elif frame.kind is Kind.END:
            self._peer_ended.set()
        else:
            self._receive_credit -= len(frame.payload) + FRAME_COST
            if self._receive_credit < 0:
                raise ProtocolError("The peer sent more than its window.")
            self._inbox.append(frame)
            self.received_bytes += len(frame.payload)
        self._readable.set()

    def _finish(self, error: WireError | None) -> None:
        self._closed = True
        self._error = error
        self._peer_ended.set()
        self._readable.set()
        self._writable.set()
        self._channel._forget(self._number)


def _read_error(payload: bytes) -> WireError | None:
    if not payload:
        return None
    reason = _decode(payload)
    code, message = reason.get("code"), reason.get("message")
    if not isinstance(code, str) or not isinstance(message, str):
        raise ProtocolError("An error lacks its code or message.")
    return WireError(code[:64], message[:MAX_ERROR_TEXT])


class Channel:
    """One end of a link. `write` must not block; the windows bound what it has to buffer.

    The handler serves each stream that the peer opens. What it returns is sent as the last message,
    a WireError that it raises reaches the peer, and it is cancelled if the peer closes first.
    A peer that has agreed to keep its own streams narrow can be held to a smaller `incoming_window`.
    """

    def __init__(
        self,
        write: Callable[[bytes], object],
        *,
        dialer: bool,
        handler: Handler | None = None,
        max_incoming: int = 10_000,
        incoming_window: int = WINDOW,
    ) -> None:
        self._write = write
        self._handler = handler
        self._max_incoming = max_incoming
        self._incoming_window = incoming_window
        self._next_number = 1 if dialer else 2
        self._decoder = Decoder()
        self._streams: dict[int, Stream] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._closed = asyncio.Event()
        self.error: WireError | None = None

    def open(self, op: str, /, **args: Any) -> Stream:
        if self.error:
            raise self.error
        request = _encode({"op": op, "args": args})
        number = self._next_number
        self._next_number += 2
        stream = self._streams[number] = Stream(self, number, op, args)
        self._write(Frame(Kind.OPEN, number, request).encode())
        return stream

    async def call(self, op: str, /, **args: Any) -> Message:
        with self.open(op, **args) as stream:
            return await stream.reply()

    @property
    def unread_bytes(self) -> int:
        """Of the streams that the peer opened."""
        waiting = (self._streams[number]._inbox for number in self._serving)
        return sum(len(frame.payload) for inbox in waiting for frame in inbox)

    def feed(self, data: bytes) -> None:
        """Take bytes from the transport. After a ProtocolError the caller must drop the link."""
        for frame in self._decoder.feed(data):
            self.deliver(frame)

    def deliver(self, frame: Frame) -> None:
        if self.error:
            return
        if frame.kind is Kind.SYNC:
            raise ProtocolError("A sync frame arrived on a running link.")
        if frame.kind is Kind.OPEN:
            self._accept(frame)
        elif stream := self._streams.get(frame.stream):
            stream._deliver(frame)

    def close(self, error: WireError) -> None:
        """The link is gone: fail every stream, now and later, with this error."""
        self.error = self.error or error
        for stream in list(self._streams.values()):
            stream._finish(error)
        self._closed.set()

    async def closed(self) -> None:
        await self._closed.wait()

    def _accept(self, frame: Frame) -> None:
        if self._handler is None:
            raise ProtocolError("The peer may not open streams.")
        if frame.stream % 2 == self._next_number % 2 or frame.stream in self._streams:
            raise ProtocolError("The peer used a stream number that is not its own.")
        request = _decode(frame.payload)
        op, args = request.get("op"), request.get("args")
        if not isinstance(op, str) or not isinstance(args, dict):
            raise ProtocolError("A request lacks its op or args.")
        stream = self._streams[frame.stream] = Stream(self, frame.stream, op, args)
        stream._receive_credit = self._incoming_window
        if len(self._serving) >= self._max_incoming:
            stream.close(WireError("too_many_streams", f"More than {self._max_incoming} calls are open."))
            return
        self._serving[frame.stream] = asyncio.create_task(self._serve(self._handler, stream))

    async def _serve(self, handler: Handler, stream: Stream) -> None:
        failure = None
        try:
            if (result := await handler(stream)) is not None:
                await stream.send(result)
        except WireError as error:
            failure = error
        except Exception:
            log.exception("%s failed", stream.op)
            failure = WireError("internal", f"{stream.op} failed unexpectedly.")
        self._serving.pop(stream._number, None)
        stream.close(failure)

    def _forget(self, number: int) -> None:
        del self._streams[number]
        if task := self._serving.pop(number, None):
            task.cancel()


async def relay(outer: Stream, inner: Stream, edit: Callable[[Message], Message] | None = None) -> None:
    """Serve `outer` with `inner` until that one finishes. `edit` sees each message going out."""

    async def inwards() -> None:
        try:
            async for item in outer:
                await inner.send(item)
            inner.end()
        except WireError:
            # The loop below, or the cancelling of our caller, reports the same failure.
            return

    feeder = asyncio.create_task(inwards())
    try:
        async for item in inner:
            await outer.send(edit(item) if edit and isinstance(item, dict) else item)
    finally:
        feeder.cancel()
