"""A program that holds other processes' files open until their filesystem answers.

Its arguments are PID:FD. It prints an empty line once it has them all, or else why not.
It runs apart from the agent and outlives it, since even closing such a file may hang.
"""

import ctypes
import errno
import os
import sys
import time

_PIDFD_GETFD = 438  # On every architecture that KVM runs on.
_ERESTARTSYS = 512  # NFS hands this out for a request that a forced unmount failed.
_UNANSWERED = (errno.EIO, errno.ETIMEDOUT, _ERESTARTSYS)
_GONE = (errno.ESRCH, errno.EBADF)
_AGAIN = 0.5
_libc = ctypes.CDLL(None, use_errno=True)


def share(pid: int, descriptor: int) -> int:
    """A descriptor of ours for the same open file. Its locks last until both are closed."""
    process = os.pidfd_open(pid)
    ours: int = _libc.syscall(_PIDFD_GETFD, process, descriptor, 0)
    code = ctypes.get_errno()
    os.close(process)
    if ours < 0:
        raise OSError(code, os.strerror(code))
    return ours


def answers(descriptor: int) -> bool:
    try:
        os.fstatvfs(descriptor)
    except OSError as error:
        return error.errno not in _UNANSWERED
    return True


def main(files: list[str]) -> None:
    held = []
    for file in files:
        try:
            held.append(share(*map(int, file.split(":"))))
        except OSError as error:
            if error.errno not in _GONE:
                print(error.strerror, flush=True)
                return
    print(flush=True)
    while held and not answers(held[0]):
        time.sleep(_AGAIN)
    for descriptor in held:
        os.closerange(descriptor, descriptor + 1)  # It may report a write that was dropped.


if __name__ == "__main__":
    main(sys.argv[1:])
