"""Child processes that are started again when they end, and that end with their supervisor."""

import os
import pwd
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, Self

import structlog

_FIRST_BACK_OFF = 0.25
_LONGEST_BACK_OFF = 10.0
_STEADY_AFTER = 30.0
_GRACE = 15.0

log = structlog.get_logger()


def reberth(*arguments: str) -> list[str]:
    """This very installation, whatever is on PATH or in the working directory."""
    return [sys.executable, "-P", "-m", "reberth.services.cli.main", *arguments]


class Child:
    def __init__(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
        *,
        account: str | None = None,  # The user to run it as.
        private: bool = False,  # Only its owner may read the files that it makes.
        once: bool = False,  # It is not started again.
    ) -> None:
        self.name = name
        self.restarts = 0
        self._argv = tied(argv)
        # Only the supervisor speaks to systemd.
        self._env = {k: v for k, v in os.environ.items() if k != "NOTIFY_SOCKET"} | dict(env or {})
        self._user = pwd.getpwnam(account) if account else None
        if self._user:
            self._env |= {"HOME": self._user.pw_dir, "USER": self._user.pw_name}
        self._private, self._once = private, once
        self._output = output
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._tried = threading.Event()
        # The signal of `tied` comes when the starting thread ends, so one thread does it all.
        self._keeper = threading.Thread(target=self._keep, name=name, daemon=True)
        self._keeper.start()
        self._tried.wait()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
        if process := self._process:
            process.terminate()
            self._keeper.join(_GRACE)
            process.kill()
        self._keeper.join()

    def _keep(self) -> None:
        back_off = _FIRST_BACK_OFF
        while True:
            began = time.monotonic()
            ending = self._run_once()
            if self._stopping.is_set():
                return
            if self._once:
                log.warning("ended", process=self.name, ended=ending)
                return
            if time.monotonic() - began > _STEADY_AFTER:
                back_off = _FIRST_BACK_OFF
            self.restarts += 1
            log.warning("restarting", process=self.name, ended=ending, after=back_off)
            self._stopping.wait(back_off)
            back_off = min(2 * back_off, _LONGEST_BACK_OFF)

    def _run_once(self) -> str:
        user = self._user
        try:
            with self._lock:
                if self._stopping.is_set():
                    return "stopped"
                # In a session of its own, Ctrl-C passes it by and we choose the order of ending.
                process = self._process = subprocess.Popen(
                    self._argv,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    start_new_session=True,
                    user=user and user.pw_uid,
                    group=user and user.pw_gid,
                    extra_groups=user and os.getgrouplist(user.pw_name, user.pw_gid),
                    umask=0o077 if self._private else -1,
                )
        except OSError as error:
            return str(error)
        finally:
            self._tried.set()
        code = process.wait()
        return f"by signal {-code}" if code < 0 else f"with exit code {code}"


class Supervisor:
    """Children end in the reverse of the order in which they were started."""

    def __init__(self) -> None:
        self._children: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._children:
            self._children.pop().stop()

    def start(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
    ) -> Child:
        self._children.append(Child(name, argv, env, output))
        return self._children[-1]


def tied(argv: Sequence[str]) -> list[str]:
    """Have the kernel end the child even if we are killed, where util-linux can ask for that."""
    setpriv = shutil.which("setpriv")
    takes_it = setpriv and not os.path.islink(setpriv)  # BusyBox's is a link, and does not.
    return [setpriv, "--pdeathsig", "TERM", *argv] if setpriv and takes_it else list(argv)
