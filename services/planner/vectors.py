"""Amounts of memory, vCPUs and any further dimension, in the order of `Model.dimensions`."""

from collections.abc import Iterable
from operator import add, le, sub

Vector = tuple[int, ...]

UNLIMITED = 1 << 56


def plus(a: Vector, b: Vector) -> Vector:
    return tuple(map(add, a, b))


def minus(a: Vector, b: Vector) -> Vector:
    return tuple(map(sub, a, b))


def within(need: Vector, room: Vector) -> bool:
    return all(map(le, need, room))


def total(vectors: Iterable[Vector], zero: Vector) -> Vector:
    return tuple(map(sum, zip(zero, *vectors, strict=True)))


def clamped(free: Vector) -> Vector:
    """A host that is short of one thing still takes a resource that needs none of it."""
    return free if min(free) >= 0 else tuple(max(0, amount) for amount in free)
