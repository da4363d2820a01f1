"""A snapshot's table of contents."""

import json
from dataclasses import asdict, dataclass

from space_runtime.store.errors import CorruptData
from space_runtime.store.sealing import parse_address


@dataclass(frozen=True)
class MemoryImage:
    """`interpreter` and `guest` are trees in the public vault."""

    files: dict[str, str]
    backend: str
    runtime: dict[str, str]
    interpreter: str
    guest: str


@dataclass(frozen=True)
class Manifest:
    """`tree` is the writable layer, and `template` the tree in the public vault that lies below it."""

    tree: str
    template: str
    memory: MemoryImage | None = None
    terminals: str | None = None
    processes: str | None = None

    def encode(self) -> bytes:
        fields = asdict(self)
        if self.processes is None:
            del fields["processes"]  # An optional field must not change the addresses of format 1.
        return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, raw: bytes) -> "Manifest":
        try:
            fields = json.loads(raw)
            if (memory := fields["memory"]) is not None:
                memory = MemoryImage(*(memory[name] for name in MemoryImage.__match_args__))
            return cls(
                fields["tree"], fields["template"], memory, fields["terminals"], fields.get("processes")
            )
        except (ValueError, KeyError, TypeError) as error:
            raise CorruptData("A stored manifest can't be understood.") from error

    def references(self) -> list[bytes]:
        """What it needs from its own vault."""
        addresses = [self.tree, self.terminals, self.processes]
        addresses += self.memory.files.values() if self.memory else ()
        return [parse_address(address) for address in addresses if address is not None]
