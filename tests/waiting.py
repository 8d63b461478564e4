import time


def until(condition, what="the condition", timeout=60, pause=0.03):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
    return value
