import os
import time

import pytest


def need(condition, reason):
    """Skips a test whose service can't be had here. In CI everything can be had, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def eventually(check, timeout=60, interval=0.05):
    """Returns the first true result of `check()`. A failed assertion inside it counts as "not yet"."""
    deadline, longest = time.monotonic() + timeout, 10 * interval
    while True:
        last_try = time.monotonic() > deadline
        try:
            if result := check():
                return result
        except AssertionError:
            if last_try:
                raise
        if last_try:
            pytest.fail(f"Still false after {timeout} s: {check.__qualname__}")
        time.sleep(interval)
        interval = min(1.1 * interval, longest)  # Asking costs the CPU that the awaited work needs.
