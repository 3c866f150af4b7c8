"""The definition of an exercise: everything that an instructor gives the checker."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, inf
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from explainer.base.report import Finding, InputError, whole_number

Case: TypeAlias = tuple[Any, ...]
Cases: TypeAlias = Iterable[Any] | Callable[[np.random.Generator], Iterable[Any]]
PerCase: TypeAlias = float | Callable[..., float | None] | None
"""A number, or a function that computes one from a case's arguments."""

BUDGETS = ("max_loads", "max_stores", "max_barriers", "max_sectors", "max_bank_conflicts", "max_atomics")
KERNEL_OPTIONS = (
    "answer",
    "shared_bytes",
    *BUDGETS,
    "needs_shared",
    "own_elements",
    "forbids",
    "fix_as_hint",
)


@dataclass(frozen=True, repr=False)
class Exercise:
    """A task, with test cases and an oracle that knows their answers."""

    name: str
    cases: Cases
    """Tuples of arguments, or a function that makes them from a NumPy random generator."""
    oracle: Callable[..., Any]
    """A function that takes a case's arguments and returns the right answer."""
    solution: Callable[..., Any] | None = None
    task: str = ""
    hints: Sequence[str] = ()
    mistakes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Maps the explanation of a common mistake to a function that makes that mistake."""
    accept: Callable[..., bool] | None = None
    """If several answers are right, `accept(answer, *case)` says whether this is one of them."""
    max_reads: Callable[[int], int] | None = None
    """Takes the length of the first argument, and returns how many of its elements may be read."""
    launch: Callable[..., tuple[Any, ...]] | None = None
    """For a kernel: takes a case's arguments, and returns `(blocks, threads, *arguments)`."""
    answer: int | Sequence[int] = -1
    """Which argument holds a kernel's answer. With several, the oracle gives a list, one for each array."""
    shared_bytes: int | Callable[..., int] | None = None
    max_loads: PerCase = None
    """The most loads that any one thread may make from global and shared memory."""
    max_stores: PerCase = None
    max_barriers: PerCase = None
    max_sectors: PerCase = None
    """The most sectors of global memory that the whole launch may use."""
    max_bank_conflicts: PerCase = None
    max_atomics: PerCase = None
    """The most atomics on global memory that the whole launch may make. Those on shared memory are not counted."""
    needs_shared: bool = False
    own_elements: bool = False
    """Whether a thread may access global memory only at `cuda.grid(1)`."""
    forbids: Sequence[Callable[..., Any]] = ()
    """Device functions that the kernel may not call."""
    rtol: float | None = None
    """A float may be off by `atol + rtol * abs(expected)`. `tolerance.py` chooses whichever is not given."""
    atol: float | None = None
    fix_as_hint: bool = False
    """Whether a tested fix is kept out of the report and given as the last hint, because finding it is the task."""
    points: float = 1
    """What `explainer grade` gives for passing."""
    review: Callable[..., Iterable[Finding]] | None = None
    """In place of comparing with the oracle's answer, `review(answer, *case)` gives the findings, if there are any."""

    def __post_init__(self) -> None:
        for name in BUDGETS:
            if not callable(budget := getattr(self, name)):
                _whole_budget(name, budget)
        if self.shared_bytes is not None and not callable(self.shared_bytes):
            whole_number("shared_bytes", self.shared_bytes, low=0)
        if self.max_reads is not None and not callable(self.max_reads):
            raise InputError(f"max_reads must be a function of the input's length, not {self.max_reads!r}")
        if not (isinstance(self.points, Real) and 0 <= float(self.points) < inf):
            raise InputError(f"points must be a finite number from 0 up, not {self.points!r}")
        for name in KERNEL_OPTIONS:
            if not self.launch and getattr(self, name) != getattr(Exercise, name):
                raise InputError(f"{name} is for a kernel, so it needs launch=")
        if self.launch and self.max_reads:
            raise InputError("max_reads is for plain Python; give a kernel max_loads")
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < inf):
                raise InputError(f"{name} must be a finite number from 0 up, not {value!r}")
            if value is not None and (self.accept or self.review):
                judge = "review" if self.review else "accept"
                raise InputError(f"{name} would have no effect, because {judge}= judges the answer")

    def budget(self, option: str, *arguments: Any) -> int | None:
        """Return a budget such as "max_loads", or None if there is none. If it is a function, it gets `arguments`."""
        budget = getattr(self, option)
        if callable(budget):
            return _whole_budget(f"the result of {self.name}'s {option} function", budget(*arguments))
        return _whole_budget(option, budget)

    @property
    def hint_count(self) -> int:
        """The number of written hints, and one more if the fix is a hint."""
        return len(self.hints) + 1 if self.fix_as_hint else len(self.hints)

    def __repr__(self) -> str:
        return f"Exercise {self.name}. {self.task}".strip()


def _whole_budget(name: str, value: object) -> int | None:
    """Return a budget rounded down, as the counts are whole numbers. None and infinity mean that there is none."""
    if value is None:
        return None
    if isinstance(value, Real) and not isinstance(value, bool) and float(value) >= 0:
        return None if float(value) == inf else floor(float(value))
    raise InputError(f"{name} must be a number from 0 up, not {value!r}")
