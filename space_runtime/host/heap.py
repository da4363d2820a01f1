"""The memory of a process that runs for months. What needs glibc does nothing elsewhere."""

import ctypes
import gc

GIVE_BACK_SECONDS = 10

_USUAL_THRESHOLD = gc.get_threshold()[0]
_M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def begin_loading() -> None:
    """Call it before there are threads."""
    # What is loaded now stays for good, so looking for garbage in it is of little use.
    gc.set_threshold(50_000)
    # Each of glibc's heaps would grow to its own peak, and Python's threads take turns anyway.
    if configure := getattr(_libc, "mallopt", None):
        configure(_M_ARENA_MAX, 1)


def end_loading() -> None:
    """Or a request would now and then wait while all of it is searched again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(_USUAL_THRESHOLD)


def give_back() -> None:
    """glibc keeps what a rush of work has freed."""
    if trim := getattr(_libc, "malloc_trim", None):
        trim(0)
