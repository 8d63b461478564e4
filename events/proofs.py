"""The ways to know that a boot of a host holds nothing any more, and what else each one shows."""

from typing import Literal, NamedTuple

Proof = Literal["power-off", "confirm-off", "later-boot", "watchdog"]


class ProofKind(NamedTuple):
    # The machine was down at some moment, so a migration to it cannot still be landing.
    was_down: bool
    # That holds only if its agent knew of a guest: one that thinks it has none disarms itself.
    rests_on_agent: bool
    as_event: str  # Follows the host's name.
    as_reason: str


PROOFS: dict[Proof, ProofKind] = {
    "power-off": ProofKind(
        was_down=True,
        rests_on_agent=False,
        as_event="is proven off",
        as_reason="its fence device read back off",
    ),
    "confirm-off": ProofKind(
        was_down=True,
        rests_on_agent=False,
        as_event="was confirmed off by an operator",
        as_reason="an operator confirmed that it is off",
    ),
    "later-boot": ProofKind(
        was_down=False,  # Not at any known moment, and the new boot is on.
        rests_on_agent=False,
        as_event="booted again, so what it ran before is gone",
        as_reason="it has booted again",
    ),
    "watchdog": ProofKind(
        was_down=True,
        rests_on_agent=True,
        as_event="was reset or quarantined by its watchdog",
        as_reason="its watchdog has reset or quarantined it",
    ),
}
