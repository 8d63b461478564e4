"""Three members lose the one that has the Redis primary, the leader and the resource."""

import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

from benchmarks import Row
from tests.membership.site import Site

RUNS = 5
HOSTS = ("h1", "h2", "h3")
TARGET = 15.0


def measure() -> Iterator[Row]:
    times = sorted(_once() for _ in range(RUNS))
    yield Row(
        "Death of the host with the primary and the leader, to its resource running elsewhere",
        f"{median(times):.1f} s ({times[0]:.1f} to {times[-1]:.1f})",
        f"{TARGET:.0f} s",
        times[-1] <= TARGET,
    )


def _once() -> float:
    with (
        tempfile.TemporaryDirectory() as scratch,
        redirect_stdout(io.StringIO()),
        Site(Path(scratch)) as site,
    ):
        first, _, _ = map(site.add, HOSTS)
        site.apply(HOSTS, {"db": first.name})
        if not first is site.await_running("db", starts=1) is site.primary() is site.leader():
            raise RuntimeError("the first member does not have everything")
        began = time.monotonic()
        first.power_off()
        site.until(lambda: len(site.starts("db")) == 2, "the recovery")
        return time.monotonic() - began
