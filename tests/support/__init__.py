"""What every part of the suite shares."""

from tests.support.waiting import eventually, need

__all__ = ["eventually", "need"]
