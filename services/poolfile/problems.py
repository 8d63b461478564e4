"""What is wrong with a pool, as data, so that every problem can be shown at once."""

import re
from collections.abc import Collection

from msgspec import Struct

from reberth.events.errors import BadInput
from reberth.events.support.text import counted, printable, suggestion

MOST_PROBLEMS = 200
BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")

Place = tuple[str | int, ...]


class Problem(Struct, frozen=True):
    place: str  # Such as `hosts.kvm1.fence[1].params`; positions count from 1.
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class InvalidPool(BadInput):
    def __init__(self, problems: list[Problem], source: str = "the pool") -> None:
        count = counted(len(problems), "problem")
        if len(problems) >= MOST_PROBLEMS:
            count += " or more"
        lines = [f"{printable(source)} has {count}:", *(f"  {problem}" for problem in problems)]
        super().__init__("invalid-pool", "\n".join(lines))
        self.problems = problems


class Findings:
    """Collects problems. Both their number and the search for suggestions are bounded."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._unreadable: set[Place] = set()
        self._comparisons_left = 200_000

    @property
    def full(self) -> bool:
        return len(self.problems) >= MOST_PROBLEMS

    def add(self, place: Place, code: str, message: str) -> None:
        if not self.full and self.readable(place):
            self.problems.append(Problem(_spelt(place), code, message))

    def reject(self, place: Place, error: BadInput) -> None:
        """Record a value that was dropped. Its absence is not reported again as a second fault."""
        self.add(place, error.code, error.message)
        self._unreadable.add(place)

    def readable(self, place: Place) -> bool:
        return not self._unreadable or not any(
            place[:n] in self._unreadable for n in range(1, len(place) + 1)
        )

    def intact(self, place: Place) -> bool:
        """Whether nothing at or below this place was dropped."""
        return not self.full and not any(
            place == dropped[: len(place)] for dropped in self._unreadable
        )

    def unknown(self, place: Place, kind: str, name: str, known: Collection[str]) -> None:
        message = f"there is no {kind} {printable(name[:128])}{self.hint(name, known)}"
        self.add(place, f"unknown-{kind.replace(' ', '-')}", message)

    def hint(self, word: str, known: Collection[str]) -> str:
        self._comparisons_left -= len(known)
        if self._comparisons_left < 0 or self.full:
            return ""
        return suggestion(word, known) or suggestion(word.lower(), known)


def _spelt(place: Place) -> str:
    parts = (
        f"[{part}]"
        if isinstance(part, int)
        else "." + (part[:128] if BARE_KEY.fullmatch(part) else f'"{printable(part[:128])}"')
        for part in place
    )
    return "".join(parts).removeprefix(".")
