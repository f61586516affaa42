"""Waiting for a condition, with a deadline."""

import time

PATIENCE = 30  # seconds; only a failing test waits this long


def wait_until(condition, what="a condition", timeout=PATIENCE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return value
