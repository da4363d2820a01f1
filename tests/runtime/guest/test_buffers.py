import random

from space_runtime.guest.output_log import STDERR, STDOUT, OutputLog
from space_runtime.guest.scrollback import CAPACITY, Scrollback
from space_runtime.guest.shell_marks import Ended, Marks, Started


def test_the_output_log_keeps_at_least_its_capacity_exactly_and_in_order():
    dice, log, written = random.Random(1), OutputLog(200_000), []
    for _ in range(300):
        source, data = dice.choice([STDOUT, STDERR]), dice.randbytes(dice.choice([1, 80, 20_000]))
        log.append(source, data)
        written += [(source, byte) for byte in data]
    assert 200_000 <= log.end - log.start <= 200_000 + 64 * 1024
    read, offset = [], log.start
    while offset < log.end:
        source, data = log.read(offset)
        read += [(source, byte) for byte in data]
        offset += len(data)
    assert read == written[log.start :]


def test_a_repaint_restores_modes_that_were_set_before_what_is_kept():
    scrollback = Scrollback()
    scrollback.append(b"\x1b[?1049h\x1b[?1;2004h\x1b[?1l")
    for _ in range(100):
        scrollback.append("é".encode() * 10_000)
    screen = scrollback.repaint()
    assert screen.startswith(b"\x1b[?1049h\x1b[?1l\x1b[?2004h" + "é".encode())
    assert len(screen) < CAPACITY + 100
    assert scrollback.on_alternate_screen()


def test_a_repaint_asks_the_viewer_no_old_questions():
    scrollback = Scrollback()
    scrollback.append(b"a\x1b[6nb\x1b[>cc\x1b]11;?\x07d\x1b[31me\x1b[?12$p")
    assert scrollback.repaint() == b"abcd\x1b[31me"


def test_shell_marks_are_taken_out_wherever_the_output_is_cut():
    data = b"a\x1b[0m\x1b]7770;start;   12  for x\r\ndo\r\n\ab\x1b]0;title\a\x1b]7770;end;130;  12  for x\ac"
    for cut in range(len(data)):
        marks = Marks()
        items = [*marks.feed(data[:cut]), *marks.feed(data[cut:])]
        assert b"".join(item for item in items if isinstance(item, bytes)) == b"a\x1b[0mb\x1b]0;title\ac"
        assert [item for item in items if not isinstance(item, bytes)] == [Started("for x\ndo"), Ended(130)]
