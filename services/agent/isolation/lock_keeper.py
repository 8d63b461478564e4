"""A program that holds a process's files open until their filesystem answers.

Its arguments are a label, the pid and the descriptors. It prints an empty line once it has them
all, or else why not. It runs apart from the agent, since even closing such a file may hang.
"""

import ctypes
import errno
import os
import select
import sys
import time

_PIDFD_GETFD = 438  # On x86, Arm, POWER, s390 and RISC-V alike.
_ERESTARTSYS = 512  # NFS hands this out for a request that a forced unmount failed.
_UNANSWERED = (errno.EIO, errno.ETIMEDOUT, _ERESTARTSYS)
_GONE = (errno.ESRCH, errno.EBADF)
_AGAIN = 0.5
_LINGER = 60.0  # A close flushes the file, which a guest that lives on should seldom suffer.
_libc = ctypes.CDLL(None, use_errno=True)


def main(pid: int, descriptors: list[int]) -> None:
    try:
        process = os.pidfd_open(pid)
        held = [ours for each in descriptors if (ours := _duplicate(process, each)) is not None]
    except OSError as error:
        print("" if error.errno in _GONE else error.strerror, flush=True)
        return
    print(flush=True)
    select.select([process], [], [], _LINGER)
    for descriptor in held:
        while not _answers(descriptor):
            time.sleep(_AGAIN)
        os.closerange(descriptor, descriptor + 1)  # Unlike `close`, silent about dropped writes.


def _duplicate(process: int, descriptor: int) -> int | None:
    """The same open file, whose locks last until both descriptors are closed."""
    ours: int = _libc.syscall(_PIDFD_GETFD, process, descriptor, 0)
    if ours >= 0:
        return ours
    if (code := ctypes.get_errno()) in _GONE:
        return None
    raise OSError(code, os.strerror(code))


def _answers(descriptor: int) -> bool:
    try:
        os.fstatvfs(descriptor)
    except OSError as error:
        return error.errno not in _UNANSWERED
    return True


if __name__ == "__main__":
    main(int(sys.argv[2]), [*map(int, sys.argv[3:])])
