import time


def until(condition, what="the condition", timeout=60):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.03)
    return value
