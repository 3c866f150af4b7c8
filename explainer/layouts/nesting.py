"""The limit on structs inside structs, which is checked before anything follows them down."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from explainer.base.report import InputError

# Comparing uses about five of Python's 1,000 stack frames for each level.
MAX_LEVELS = 100


@dataclass
class Nesting:
    """Counts the levels in each struct once. `inner` gives the structs that one holds directly."""

    inner: Callable[[Any], Iterable[Any]]
    _known: dict[int, tuple[Any, int]] = field(default_factory=dict)

    def check(self, struct: Any, room: int = MAX_LEVELS) -> int:
        """Return the number of levels in a struct. Raise InputError if there are more than `room`."""
        if room and id(struct) not in self._known:
            below = max((self.check(held, room - 1) for held in self.inner(struct)), default=0)
            self._known[id(struct)] = struct, below + 1
        if not room or self._known[id(struct)][1] > room:
            raise InputError(f"its structs are nested too deeply; the limit is {MAX_LEVELS} levels")
        return self._known[id(struct)][1]
