import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from space_runtime.wire import ProtocolError
from space_runtime.wire.framing import MAX_PAYLOAD, PADDING, Decoder, Frame, Kind

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
frames = st.builds(Frame, st.sampled_from(Kind), st.integers(0, 2**32 - 1), st.binary(max_size=300))


def test_version_1_bytes_are_pinned():
    assert Frame(Kind.DATA, 7, b"hi").encode().hex() == "b102" + "00000007" + "00000002" + "6869" + "e1"


@seeded
@given(st.lists(frames), st.randoms(use_true_random=False))
def test_frames_come_back_however_the_bytes_are_cut(sent, random):
    data, decoder, received = b"".join(frame.encode() for frame in sent), Decoder(), []
    while data:
        cut = random.randint(1, 400)
        received += decoder.feed(data[:cut])
        data = data[cut:]
    assert received == sent


@seeded
@given(frames, frames, st.data())
def test_padding_drops_a_torn_frame_and_nothing_else(torn, following, data):
    whole = torn.encode()
    cut = data.draw(st.integers(0, len(whole) - 1))
    assert list(Decoder().feed(whole[:cut] + PADDING + following.encode())) == [following]


@pytest.mark.parametrize("cut", [*range(1, 12), MAX_PAYLOAD + 10])
def test_padding_is_enough_for_the_largest_frame(cut):
    largest, following = Frame(Kind.DATA, 1, b"x" * MAX_PAYLOAD), Frame(Kind.SYNC, 0, b"nonce")
    assert list(Decoder().feed(largest.encode()[:cut] + PADDING + following.encode())) == [following]


def test_an_oversized_frame_is_refused_from_its_header_alone():
    header = Frame(Kind.DATA, 1, bytes(MAX_PAYLOAD + 1)).encode()[:10]
    with pytest.raises(ProtocolError, match="limit"):
        list(Decoder().feed(header))


@seeded
@given(frames, st.data())
def test_a_damaged_byte_never_passes_as_the_same_frame(frame, data):
    damaged = bytearray(frame.encode())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        received = list(Decoder().feed(bytes(damaged)))
    except ProtocolError:
        received = []
    assert frame not in received
