"""Which ports listen in a session now."""

from dataclasses import dataclass
from ipaddress import ip_address

from ports.limits import MAX_PORT
from ports.origins import Preview
from sandboxes import guests
from sandboxes.models import Session
from sandboxes.replies import malformed
from sandboxes.text import sentence
from space_runtime.wire import Message


@dataclass(frozen=True)
class Listening:
    port: int
    address: str
    pid: int | None
    process: str | None
    command: str | None
    url: str


def list_ports(session: Session) -> list[Listening]:
    """In order of their numbers. A paused session is a 409 `paused`."""

    def check(message: Message) -> Listening:
        port, pid = message.get("port"), message.get("pid")
        if type(port) is not int or not 1 <= port <= MAX_PORT:
            raise malformed("port")
        try:
            address = str(ip_address(str(message.get("address"))[:64].partition("%")[0]))
        except ValueError:
            raise malformed("address") from None
        process, command = (
            sentence(text[:1000]) if isinstance(text := message.get(name), str) else None
            for name in ("process", "command")
        )
        pid = pid if type(pid) is int and 0 < pid < 2**31 else None
        return Listening(port, address, pid, process, command, Preview(session.pk, port).origin)

    found = guests.reach(session, "port.list", {}, lambda s: s.replies(check), wake=False, reads_only=True)
    return sorted({each.port: each for each in found}.values(), key=lambda each: each.port)
