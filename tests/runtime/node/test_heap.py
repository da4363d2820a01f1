"""In processes of their own, since the settings are a whole process's."""

import platform
import subprocess
import sys

import pytest

RUSH = """
import os
from space_runtime.host import heap
from space_runtime.node.processes import memory_fields

blocks = [b"x" * 20_000 for _ in range(5_000)]
kept = blocks[::100] + blocks[-1:]  # Or the heap would shrink from its end.
del blocks
before = memory_fields(os.getpid(), "status", "RssAnon")
heap.give_back()
print(before - memory_fields(os.getpid(), "status", "RssAnon"))
"""
LOADING = """
import gc, weakref
from space_runtime.host import heap

class Cycle:
    def __init__(self):
        self.itself = self

usual = gc.get_threshold()
heap.begin_loading()
early = weakref.ref(Cycle())
heap.end_loading()
late = weakref.ref(Cycle())
work = [[] for _ in range(10 * usual[0])]
print(gc.get_threshold() == usual, early(), late())
"""


def printed_by(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is asked to give memory back.")
def test_what_a_rush_of_work_freed_goes_back_to_the_system():
    assert int(printed_by(RUSH)) > 80_000_000


def test_garbage_is_collected_as_usual_after_loading():
    assert printed_by(LOADING) == "True None None"
