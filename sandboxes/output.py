"""A command's output as JSON can carry it: as text, or exactly as base64."""

import base64
import codecs
from dataclasses import dataclass

from sandboxes.limits import MAX_OUTPUT_BYTES
from sandboxes.replies import STREAMS, Command, Gap, Output

TEXT = "utf-8"
BASE64 = "base64"

_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Decoder:
    """For one of the two streams. A character that a cut divides is left out whole, never damaged."""

    def __init__(self, encoding: str, *, after_cut: bool) -> None:
        self._exact = encoding == BASE64
        self._after_cut = after_cut
        self._utf8 = codecs.getincrementaldecoder(TEXT)("replace")

    def decode(self, data: bytes, *, final: bool = False) -> str:
        if self._exact:
            return base64.b64encode(data).decode()
        if self._after_cut and data:
            self._after_cut = False
            data = data[:3].lstrip(_CONTINUATIONS) + data[3:]
        return self._utf8.decode(data, final)

    @property
    def held_back(self) -> int:
        """Bytes of a character whose end has not come yet."""
        return len(self._utf8.getstate()[0])


def decoders(encoding: str, *, after_cut: bool) -> dict[str, Decoder]:
    return {name: Decoder(encoding, after_cut=after_cut) for name in STREAMS.values()}


@dataclass(frozen=True)
class Result:
    command: Command
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    # The offset from which to ask for what this leaves out.
    next_offset: int = 0


class Collector:
    """Keeps the first MAX_OUTPUT_BYTES of each stream, so a flood on one doesn't hide the other."""

    def __init__(self, offset: int = 0) -> None:
        self.position = offset
        self._kept = {name: bytearray() for name in STREAMS.values()}
        self._cut: set[str] = set()
        self._after_cut = offset > 0
        self._missed = False
        # Where the output that is kept without a break ends, and in which stream.
        self._whole_until = offset
        self._last_stream = STREAMS[1]

    def add(self, event: Output | Gap) -> None:
        if isinstance(event, Gap):
            self._missed = self._after_cut = True
            self.position += event.bytes
            if not self._cut:
                self._kept = {name: bytearray() for name in STREAMS.values()}
                self._whole_until = self.position
            return
        kept = self._kept[event.stream]
        taken = event.data[: MAX_OUTPUT_BYTES - len(kept)]
        kept += taken
        if not self._cut:
            self._whole_until, self._last_stream = self.position + len(taken), event.stream
        if len(taken) < len(event.data):
            self._cut.add(event.stream)
        self.position += len(event.data)

    def result(self, command: Command, encoding: str) -> Result:
        unread = self.position < command.output_bytes
        readers = decoders(encoding, after_cut=self._after_cut)
        texts = {
            name: readers[name].decode(
                bytes(data), final=not (command.running or unread or name in self._cut)
            )
            for name, data in self._kept.items()
        }
        return Result(
            command,
            stdout=texts["stdout"],
            stderr=texts["stderr"],
            truncated=bool(self._cut) or self._missed or unread,
            next_offset=self._whole_until - readers[self._last_stream].held_back,
        )
