"""A quick fixed set of storms. `reberth simulate --chaos --seed N -v` shows any of them."""

import json
import os
import subprocess
import sys

import pytest

from reberth.services.simulator.chaos import faults, trial

# Each broke a promise, or misled a check. A change to the storms gives them other stories.
RARE = [11981, 13184, 16540, 18268, 18540, 19689, 22009, 22093, 23073, 28269, 32258, 34283]
RARE += [35467, 36059, 38904, 41837, 42476, 50707, 51262, 51911, 52012, 53103, 55522, 61611]
RARE += [67316, 69936, 76085, 78277, 78874, 80276, 86570]


@pytest.mark.parametrize("seed", [*range(80), *RARE])
def test_every_promise_holds(seed):
    assert trial.run(seed).violation is None


@pytest.mark.parametrize("seed", range(10))
def test_a_resource_that_is_removed_and_declared_again_is_found(seed):
    assert trial.run(seed, [faults.remove_and_apply]).violation is None


def storms(hash_seed, *flags):
    argv = [sys.executable, "-m", "reberth.services.cli.main", "simulate", "--chaos", "--json"]
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    ran = subprocess.run([*argv, *flags], env=env, capture_output=True, check=True)
    return json.loads(ran.stdout)["runs"]


def test_a_seed_gives_the_same_log_in_any_process_and_after_any_other():
    first = storms("1", "--seed", "0", "--runs", "6")
    assert first[3:] == storms("2", "--seed", "3", "--runs", "3")
    assert len({run["head"] for run in first}) == 6
