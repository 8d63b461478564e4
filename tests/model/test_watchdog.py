"""SPIN searches watchdog.pml for a guest that runs twice, with each precaution and without."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import needs

MODEL = Path(__file__).with_name("watchdog.pml")
SWITCHES = re.findall(r"#ifdef (WITHOUT_\w+)", MODEL.read_text())


@dataclass
class Search:
    report: str
    steps: str
    """The way to the violated assertion, if there is one."""

    @property
    def violated(self):
        found = re.search(r"assertion violated (.*) \(at depth", self.report)
        return found[1] if found else None

    @property
    def ran_twice(self):
        return "elsewhere" in (self.violated or "")

    @property
    def exhaustive(self):
        limits = ("Search not completed", "max search depth too small", "MEMLIM", "out of memory")
        return "Full statespace search" in self.report and not any(
            limit in self.report for limit in limits
        )


@pytest.fixture
def search(tmp_path):
    spin, gcc = needs.program("spin"), needs.program("gcc")
    shutil.copy(MODEL, tmp_path)

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def search(*defines, depth=200_000):
        options = [f"-D{define}" for define in defines]
        run(spin, *options, "-a", MODEL.name)
        # Optimizing takes longer than a search that stops at its first error.
        level = "-O0" if defines else "-O1"
        run(gcc, level, "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=1024", "-o", "pan", "pan.c")
        report = run("./pan", f"-m{depth}", "-w22", "-n")
        has_trail = any(tmp_path.glob("*.trail"))
        return Search(report, run(spin, *options, "-T", "-t", MODEL.name) if has_trail else "")

    return search


def test_no_guest_runs_twice(search):
    found = search()
    assert "errors: 0" in found.report, found.steps
    assert found.exhaustive, found.report


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_guest_runs_twice_without_each_precaution(search, switch):
    found = search(switch)
    assert found.ran_twice, found.report


def test_the_waits_have_no_tick_to_spare(search):
    found = search("MARGIN=0")
    assert found.ran_twice, found.report


@pytest.mark.parametrize("event", ["POISON_PROOF", "LEASE_PROOF", "RELEASE", "RESET"])
def test_each_outcome_can_happen(search, event):
    found = search(f"REACH={event}")
    assert found.violated, found.report
    assert not found.ran_twice, found.steps


def test_a_search_that_is_cut_short_is_not_taken_for_a_proof(search):
    found = search(depth=5)
    assert "errors: 0" in found.report
    assert not found.exhaustive
