"""A terminal's recent output, and how to repaint a screen from it."""

import re

CAPACITY = 256 * 1024

_MODE_CHANGE = re.compile(rb"\x1b\[\?([0-9;]{1,40})([hl])")
# Cursor keys, wrapping, the cursor, mouse and focus reports, the alternate screen, bracketed paste.
_LASTING_MODES = {
    b"1",
    b"7",
    b"25",
    b"47",
    b"1000",
    b"1002",
    b"1003",
    b"1004",
    b"1006",
    b"1047",
    b"1049",
    b"2004",
}
_ALTERNATE_SCREENS = (b"47", b"1047", b"1049")

# Questions to the terminal. A viewer would answer a replayed one, and the answer would arrive as typing.
_QUESTIONS = re.compile(
    rb"\x1b\[[>=]?[0-9]*c|\x1b\[\??[0-9]+n|\x1b\[>[0-9]*q|\x1b\[\??[0-9]+\$p|\x1b\[\?u|\x1b\[(?:1[1-9]|2[01])t"
    rb"|\x1b\][0-9a-z;]{1,12}\?(?:\x07|\x1b\\)|\x1bP[+$]q[^\x1b]{0,200}\x1b\\"
)

# Leaves a repainted screen fit for a new shell, whatever ran on it before.
RESTORE_DEFAULTS = b"\x1b[0m\x1b[?1;1000;1002;1003;1004;1006;2004l\x1b[?7;25h"
LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


class Scrollback:
    def __init__(self) -> None:
        self.start = 0
        self._kept = bytearray()
        self._modes_at_start: dict[bytes, bytes] = {}

    @property
    def end(self) -> int:
        return self.start + len(self._kept)

    def append(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 2 * CAPACITY:
            cut = self._clean_cut(len(self._kept) - CAPACITY)
            self._modes_at_start = self._modes_before(cut)
            del self._kept[:cut]
            self.start += cut

    def read(self, offset: int, size: int) -> bytes:
        index = offset - self.start
        return bytes(self._kept[index : index + size])

    def repaint(self, size: int = CAPACITY) -> bytes:
        """About `size` bytes that bring a blank terminal to where this one is."""
        cut = self._clean_cut(len(self._kept) - size)
        modes = b"".join(b"\x1b[?" + mode + state for mode, state in self._modes_before(cut).items())
        return modes + _QUESTIONS.sub(b"", self._kept[cut:])

    def on_alternate_screen(self) -> bool:
        modes = self._modes_before(len(self._kept))
        return any(modes.get(mode) == b"h" for mode in _ALTERNATE_SCREENS)

    def _clean_cut(self, index: int) -> int:
        """Move forward so as not to split an escape sequence or a character."""
        if index <= 0:
            return 0
        if (line_end := self._kept.find(b"\n", index, index + 4096)) >= 0:
            return line_end + 1
        if (escape := self._kept.find(b"\x1b", index, index + 4096)) >= 0:
            return escape
        characters = (
            i for i in range(index, min(index + 4, len(self._kept))) if self._kept[i] & 0xC0 != 0x80
        )
        return next(characters, index)

    def _modes_before(self, index: int) -> dict[bytes, bytes]:
        modes = dict(self._modes_at_start)
        for numbers, state in _MODE_CHANGE.findall(self._kept, 0, index):
            modes.update((mode, state) for mode in numbers.split(b";") if mode in _LASTING_MODES)
        return modes
