"""A set of hosts is an int with one bit for each, so that a rule costs one `&` in any pool."""

from collections.abc import Iterable, Iterator


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def first(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def mask_of(hosts: Iterable[int]) -> int:
    mask = 0
    for host in hosts:
        mask |= 1 << host
    return mask
