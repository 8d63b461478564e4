"""The child process of `rbd.py`: one image, through the libraries that QEMU uses too.

It runs as a script with only the standard library, so that it starts quickly and stays small.
"""

import errno
import os
import signal
from contextlib import suppress
from ctypes import (
    CDLL,
    Structure,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_ssize_t,
    c_uint64,
    c_void_p,
    create_string_buffer,
)
from multiprocessing.connection import Connection

_LAYERING, _EXCLUSIVE_LOCK = 1, 4
_SETTINGS = {
    b"rbd_cache": b"false",
    b"rbd_read_from_replica_policy": b"default",  # The primary.
    b"admin_socket": b"",
    b"log_file": b"",
    b"ms_async_op_threads": b"1",
}
_MOST_OPTIONS = 1024


class _Fault(Exception):
    """Its arguments are those of a `SlotFault`."""


class _Option(Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p), ("source", c_int))


def _check(result: int, doing: str) -> int:
    if result < 0:
        raise _Fault("unreadable", f"cannot {doing}: {os.strerror(-result)}")
    return result


class _Image:
    def __init__(self, name: str, user: str | None, conf: str | None) -> None:
        self._name, self._user, self._conf = name, user or "admin", conf
        self._pool, *namespace, image = name.split("/")
        self._namespace, self._image_name = "".join(namespace).encode(), image.encode()
        self._cluster, self._io, self._image = c_void_p(), c_void_p(), c_void_p()
        self._id: bytes | None = None

    def open(self) -> int | None:
        if not self._cluster:
            self._connect()
        if not self._io:
            self._open_pool()
        # An open image follows a rename, and would go on reading clean where nobody else looks.
        current = self._current_id()
        if current != self._id:
            self.close()
        if current is None or not (self._image or self._open_image()):
            return None
        self._id = current
        features, size = c_uint64(), c_uint64()
        _check(self._rbd.rbd_get_features(self._image, byref(features)), f"read {self._name}")
        if features.value & _EXCLUSIVE_LOCK:
            self.close()
            remedy = "name an image that does not exist yet, and Reberth makes it without"
            raise _Fault("foreign", f"{self._name} has exclusive-lock on; {remedy}")
        _check(self._rbd.rbd_get_size(self._image, byref(size)), f"read {self._name}")
        return size.value

    def create(self, size: int) -> None:
        doing, order = f"create {self._name}", c_int(0)
        result = self._rbd.rbd_create2(
            self._io, self._image_name, c_uint64(size), c_uint64(_LAYERING), byref(order)
        )
        if result == -errno.EEXIST:
            return
        _check(result, doing)
        image = c_void_p()
        _check(self._rbd.rbd_open(self._io, self._image_name, byref(image), None), doing)
        try:  # Or a setting of the Ceph pool would override ours.
            _check(self._rbd.rbd_metadata_set(image, b"conf_rbd_cache", b"false"), doing)
        finally:
            self._rbd.rbd_close(image)

    def read(self, offset: int, length: int) -> bytes:
        data = create_string_buffer(length)
        result = self._rbd.rbd_read(self._image, c_uint64(offset), c_size_t(length), data)
        return data.raw[: _check(result, f"read {self._name}")]

    def write(self, offset: int, data: bytes) -> None:
        """With no cache, it returns once every replica has the data on disk."""
        result = self._rbd.rbd_write(self._image, c_uint64(offset), c_size_t(len(data)), data)
        if _check(result, f"write to {self._name}") != len(data):
            raise _Fault("unreadable", f"{self._name} took only a part of a write")

    def close(self) -> None:
        if self._image:
            self._rbd.rbd_close(self._image)
        self._image, self._id = c_void_p(), None

    def _connect(self) -> None:
        try:
            self._rados, self._rbd = CDLL("librados.so.2"), CDLL("librbd.so.1")
        except OSError as error:
            raise _Fault("unreadable", f"install librbd, Ceph's client library: {error}") from None
        self._rbd.rbd_read.restype = self._rbd.rbd_write.restype = c_ssize_t
        cluster, conf = c_void_p(), self._conf and os.fsencode(self._conf)
        _check(self._rados.rados_create(byref(cluster), self._user.encode()), "start librados")
        result = self._rados.rados_conf_read_file(cluster, conf)
        _check(result, f"read {self._conf or '/etc/ceph/ceph.conf'}")
        for key, value in _SETTINGS.items():
            _check(self._rados.rados_conf_set(cluster, key, value), f"set {key.decode()}")
        result = self._rados.rados_connect(cluster)
        _check(result, f"connect to Ceph with the keyring of client.{self._user}")
        self._cluster = cluster

    def _open_pool(self) -> None:
        result = self._rados.rados_ioctx_create(self._cluster, self._pool.encode(), byref(self._io))
        if result == -errno.ENOENT:
            raise _Fault("missing", f"Ceph has no pool {self._pool}")
        _check(result, f"open the Ceph pool {self._pool}")
        self._rados.rados_ioctx_set_namespace(self._io, self._namespace)

    def _current_id(self) -> bytes | None:
        found = create_string_buffer(128)
        result = self._rados.rados_read(
            self._io, b"rbd_id." + self._image_name, found, c_size_t(len(found)), c_uint64(0)
        )
        if result == -errno.ENOENT:
            return None
        return found.raw[: _check(result, f"look up {self._name} as client.{self._user}")]

    def _open_image(self) -> bool:
        image = c_void_p()
        result = self._rbd.rbd_open(self._io, self._image_name, byref(image), None)
        if result == -errno.ENOENT:  # Another host is making it.
            return False
        _check(result, f"open {self._name}")
        self._image = image
        if self._setting(b"rbd_cache") != b"false":
            self.close()
            remedy = f"run `rbd config image set {self._name} rbd_cache false`"
            raise _Fault("foreign", f"{self._name} has caching on; {remedy}")
        return True

    def _setting(self, name: bytes) -> bytes | None:
        """As it is in force: the Ceph pool and the image can each override the client."""
        options, count = (_Option * _MOST_OPTIONS)(), c_int(_MOST_OPTIONS)
        result = self._rbd.rbd_config_image_list(self._image, options, byref(count))
        _check(result, f"read the settings of {self._name}")
        settings: dict[bytes, bytes] = {each.name: each.value for each in options[: count.value]}
        self._rbd.rbd_config_image_list_cleanup(options, count)
        return settings.get(name)


def _serve(parent: Connection) -> None:
    name, user, conf, patience = parent.recv()
    image = _Image(name, user, conf)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = parent.recv()
            signal.setitimer(signal.ITIMER_REAL, 2 * patience)  # Ends a hang, with the agent gone.
            try:
                parent.send((None, getattr(image, method)(*arguments)))
            except _Fault as fault:
                parent.send((fault.args, None))
            signal.setitimer(signal.ITIMER_REAL, 0)
    signal.setitimer(signal.ITIMER_REAL, patience)
    image.close()


if __name__ == "__main__":
    _serve(Connection(0))
    os._exit(0)  # librados's threads are still running.
