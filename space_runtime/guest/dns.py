"""A name server for the sandbox alone. It answers from the session's rules, and forwards nothing."""

import asyncio
import socket
import struct
from contextlib import suppress

from space_runtime.guest.outlet import Opener
from space_runtime.guest.stand_ins import StandIns
from space_runtime.guest.waiting import detach
from space_runtime.wire import WireError

# Where resolvers ask when /etc/resolv.conf names no server.
_ADDRESS = ("127.0.0.1", 53)
_HEADER = struct.Struct("!2sHHHHH")
_IPV4_QUESTION = struct.pack("!HH", 1, 1)
# The name in the question, its type and class, no time to live, and four bytes of address.
_RECORD = b"\xc0\x0c" + _IPV4_QUESTION + struct.pack("!IH", 0, 4)
_IS_REPLY, _OPCODE, _WANTS_RECURSION, _REPLY_FLAGS = 0x8000, 0x7800, 0x0100, 0x8480
_FOUND, _FAILED, _NO_SUCH_NAME = 0, 2, 3
_MAX_WAITING = 1024
_MAX_ASKING = 16


class NameServer:
    def __init__(self, open_stream: Opener) -> None:
        self._open_stream = open_stream
        self._stand_ins = StandIns(open_stream)
        self._waiting = 0
        self._asking = asyncio.Semaphore(_MAX_ASKING)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(_ADDRESS)
        self._socket.setblocking(False)
        asyncio.get_running_loop().add_reader(self._socket, self._receive)

    def _receive(self) -> None:
        with suppress(OSError):
            query, client = self._socket.recvfrom(1500)
            if self._waiting < _MAX_WAITING:
                self._waiting += 1
                detach(self._answer(query, client))

    async def _answer(self, query: bytes, client: tuple[str, int]) -> None:
        try:
            with suppress(OSError, ValueError, IndexError, struct.error):
                number, flags, questions, *_ = _HEADER.unpack_from(query)
                if flags & (_IS_REPLY | _OPCODE) or questions != 1:
                    return
                name, question = _read_question(query)
                code, address = await self._find(name) if question[-4:] == _IPV4_QUESTION else (_FOUND, None)
                flags = _REPLY_FLAGS | flags & _WANTS_RECURSION | code
                record = _RECORD + socket.inet_aton(address) if address else b""
                self._socket.sendto(
                    _HEADER.pack(number, flags, 1, bool(record), 0, 0) + question + record, client
                )
        finally:
            self._waiting -= 1

    async def _find(self, name: str) -> tuple[int, str | None]:
        if name.rpartition(".")[2] == "localhost":
            return _FOUND, "127.0.0.1"
        try:
            async with self._asking:
                with self._open_stream("gateway.name", name=name) as stream:
                    ports = set((await stream.reply())["ports"])
        except WireError:
            return _FAILED, None
        if not ports:
            return _NO_SUCH_NAME, None
        address = self._stand_ins.address_of(name, ports)
        return _FOUND if address else _FAILED, address


def _read_question(query: bytes) -> tuple[str, bytes]:
    labels, at = [], _HEADER.size
    while length := query[at]:
        if length > 63:
            raise ValueError("A question's name is never compressed.")
        labels.append(query[at + 1 : at + 1 + length].decode("latin-1"))
        at += 1 + length
    if len(query) < at + 5:
        raise ValueError("The question is cut short.")
    return ".".join(labels).lower(), query[_HEADER.size : at + 5]
