"""Waiting for something to become true. The limit only ends a hang; it measures nothing."""

import time


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"never became true: {check}"
        time.sleep(0.05)
    return value
