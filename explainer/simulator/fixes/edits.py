"""What the search gives to the files that propose edits, and what they give back."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from explainer.simulator.engine.events import Grid
from explainer.simulator.fixes.dependence import Dependence
from explainer.simulator.fixes.source import CannotEdit, Source
from explainer.simulator.fixes.usage import Usage


class Step(NamedTuple):
    """One call in a thread's stack: the analysed function, and the statement that the thread was at."""

    code: Dependence
    statement: Any


class Problem(NamedTuple):
    """A finding, in terms of the source that is being edited. For a race, the second stack is the earlier access."""

    kind: str
    array: str
    stacks: list[list[Step]]
    spans_blocks: bool
    is_in_shared_memory: bool
    grid: Grid
    usage: Usage


class Edit(NamedTuple):
    """A changed function. An edit can silence a finding and leave the answer wrong, so it is checked once more.

    `is_sound` is given the usage of the trial that had no findings, and returns False if that points to a wrong index.
    """

    description: str
    source: Source
    is_sound: Callable[[Usage], bool] = lambda _: True


def possible(attempts: Iterable[Callable[[], Edit]]) -> Iterator[Edit]:
    """Yield the edit that each function makes, unless it finds that it cannot."""
    for attempt in attempts:
        with suppress(CannotEdit):
            yield attempt()
