"""Each module here has `measure()`, which yields rows of the one table that `make bench` prints."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool
