import math
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from reberth.events.load import SAMPLE_EVERY
from reberth.services.agent.load import procfs
from reberth.services.agent.load.window import KEPT, SAMPLES, GuestSample, Sample, Window
from tests.waiting import until

BURN = "held = b'x' * 2**26; print(flush=True)\nwhile True: pass"


def report_after(samples, every=SAMPLE_EVERY):
    window = Window()
    for number, demands in enumerate(samples):
        guests = {name: GuestSample(demand, 0.0, 1) for name, demand in demands.items()}
        window.add(number * every, Sample(8, min(8, sum(demands.values())), 1, 1, guests))
    return window.report({"a": "web"})


def test_a_shortage_counts_once_it_has_lasted_or_keeps_coming_back():
    calm, short = {"a": 3, "b": 3}, {"a": 5, "b": 5}
    assert not report_after([short] * (SAMPLES - 1)).contended
    assert report_after([short] * SAMPLES).shortage == 2
    assert not report_after([calm] * KEPT + [short] * (SAMPLES // 2)).contended
    assert not report_after([calm] * KEPT + [short] * SAMPLES + [calm]).contended
    assert report_after([calm, calm, short] * (KEPT // 3)).contended
    assert not report_after([short] * SAMPLES, every=60).full_window


def test_a_guest_takes_its_past_along_and_a_stranger_counts_for_the_host():
    report = report_after([{"a": 5, "b": 2, "c": 1}] * KEPT + [{"a": 5, "b": 2}])
    assert (report.demand, report.peak, list(report.guests)) == (7, 7, ["web"])


def test_two_processes_on_one_cpu_wait_for_each_other():
    cpu, names = min(os.sched_getaffinity(0)), [f"burner-{os.getpid()}-{n}" for n in "ab"]
    flags = [["-uuid", "0", "-name", f"guest={name}"] for name in names]
    flags[1] += ["-incoming", "defer"]
    burners = [subprocess.Popen([sys.executable, "-c", BURN, *f], stdout=-1) for f in flags]
    try:
        for each in burners:
            os.sched_setaffinity(each.pid, {cpu})
            each.stdout.readline()
        before = procfs.read_counters()

        def sampled():
            after = procfs.read_counters()
            return after.at > before.at + 2 and procfs.between(before, after)

        sample = until(sampled, "a sample")
    finally:
        for each in burners:
            each.kill()
            each.communicate()
    one, other = (sample.guests[name] for name in names)
    assert one.cpu + other.cpu <= 1.1 and sample.cpus == os.cpu_count()
    for guest in (one, other):
        assert guest.cpu + guest.wait == pytest.approx(1, abs=0.4)
        assert guest.wait > 0.2 and 64 <= guest.memory < 200
    assert one.migrated is None and other.migrated >= 2


@pytest.mark.parametrize("odd", [{"cpus": 0}, {"demand": 1e308}, {"peak": math.nan}, {"wait": -1}])
def test_absurd_figures_are_told_from_real_ones(odd):
    real = report_after([{"a": 5}])
    assert real.is_plausible and not replace(real, **odd).is_plausible
