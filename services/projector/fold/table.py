"""Finds the function that folds an event, at the same cost for every type."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

from reberth.services.projector.state import State

Fold = Callable[[State, Any], None]
F = TypeVar("F", bound=Fold)


class Folds(dict[type, Fold]):
    def on(self, function: F) -> F:
        """Register a function for the event types that its `event` parameter names."""
        kinds = function.__annotations__["event"]
        self.update(dict.fromkeys(get_args(kinds) or [kinds], function))
        return function
