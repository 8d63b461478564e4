import os
import subprocess
import sys
from pathlib import Path

import msgspec

from reberth.events.support import processes
from reberth.workers import claimants
from tests.waiting import until

FIRST_THREAD_ENDS = """
import ctypes, os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_name_that_looks_like_fields_is_passed_over(tmp_path):
    (program := tmp_path / "a) Z 1 2").symlink_to("/bin/sh")
    argv = [program, "-c", "read line"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True) as child:
        found = processes.stat(child.pid)
        assert (found.alive, found.group, found.session) == (True, child.pid, child.pid)
        assert found.born >= processes.stat(os.getpid()).born > 0
        assert child.pid in processes.pids()
    assert processes.stat(child.pid) is None


def test_a_zombie_is_alive_until_its_last_thread_ends():
    me = claimants.this_process()
    with subprocess.Popen(
        [sys.executable, "-c", FIRST_THREAD_ENDS], stdin=subprocess.PIPE
    ) as child:
        until(lambda: b") Z " in Path(f"/proc/{child.pid}/stat").read_bytes(), "a zombie")
        found = processes.stat(child.pid)
        assert found.alive
        claimant = msgspec.structs.replace(me, pid=child.pid, born=found.born)
        assert claimants.why_gone("claim", claimant, me) is None
        child.stdin.close()
        until(lambda: not processes.stat(child.pid).alive, "the last thread to end")
