"""What an exercise is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Case: TypeAlias = tuple[Any, ...]
Cases: TypeAlias = Iterable[Any] | Callable[[np.random.Generator], Iterable[Any]]


@dataclass(frozen=True, repr=False)
class Exercise:
    """A task, with cases to try and an oracle that knows their answers."""

    name: str
    cases: Cases
    """Tuples of arguments, or a function that makes them from a NumPy random generator."""
    oracle: Callable[..., Any]
    """From a case's arguments to the right answer."""
    solution: Callable[..., Any] | None = None
    task: str = ""
    hints: Sequence[str] = ()
    mistakes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Wrong oracles, each under what to tell a student whose answers match it."""
    accept: Callable[..., bool] | None = None
    """Where several answers are right: `accept(answer, *case)`."""
    max_reads: Callable[[int], int] | None = None
    """From the length of the first argument to the most of its elements that may be read."""
    launch: Callable[..., tuple[Any, ...]] | None = None
    """For a kernel: from a case to `(blocks, threads, *arguments)`. The last argument holds the answer."""

    def __repr__(self) -> str:
        return f"Exercise {self.name}. {self.task}".strip()
