"""What the engine announces, and how it names threads.

Threads run in *batches* of whole blocks. Within a batch a thread goes by its position there, and the *active* threads
of an instruction are a sorted array of those. Across the launch it goes by its *number*.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer.base.locations import Location
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import WARP_SIZE, Numbers, Site, Variable

Indices: TypeAlias = NDArray[np.int64]
Index: TypeAlias = int | tuple[int, ...]
"""A position in an array, a block or a grid: a number in one dimension, and a tuple in more."""


@dataclass(frozen=True, eq=False)
class AccessPoint:
    """One instruction acting on one array, or on one field of an array of structs."""

    site: Site
    memory: Memory
    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    """A launch's shape. A thread's *number* has its block above `shift` bits, so `number // WARP_SIZE` is its warp."""

    blocks: tuple[int, ...]
    threads: tuple[int, ...]

    @cached_property
    def block_size(self) -> int:
        return prod(self.threads)

    @cached_property
    def shift(self) -> int:
        return (max(self.block_size, WARP_SIZE) - 1).bit_length()

    def indices_of(self, number: int) -> tuple[Index, Index]:
        """Return a thread's blockIdx and threadIdx."""
        block, thread = divmod(int(number), 1 << self.shift)
        return _shown(block, self.blocks), _shown(thread, self.threads)

    def number(self, block: Index, thread: Index = 0) -> int:
        """Return the number of the thread with a blockIdx and a threadIdx. Either may be given flat."""
        return _flat(block, self.blocks) << self.shift | _flat(thread, self.threads)


class Threads(NamedTuple):
    """A batch: each thread's number and its block's position in the batch, and the order of threads under a seed."""

    numbers: Indices
    blocks: Indices
    ranks: Indices | None


class Access(NamedTuple):
    """Some threads at one place. Addresses count bytes in the array's allocation; values are as they now stand."""

    point: AccessPoint
    active: Indices
    addresses: Indices
    values: Numbers


class BadIndex(NamedTuple):
    """Threads whose index is negative or out of bounds, and the index and the view of the first of them."""

    site: Site
    memory: Memory
    active: Indices
    is_outside: bool
    index: tuple[Any, ...]  # type: ignore[assignment]
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Wait(NamedTuple):
    """A thread at a barrier, or with a `mask` at a warp operation."""

    site: Site
    thread: int
    mask: int | None


class StopLaunch(Exception):
    """Ends the launch early. The engine raises it after announcing why, and a listener when it has heard enough."""


class Plugin:
    """Hears a launch. A check overrides what it cares about."""

    wants_marks = False
    """Whether it needs to hear of the batch's frames, lines and variables, which makes that slower."""

    def wants_accesses(self, place: AccessPoint) -> bool:
        """Return whether to be told of the accesses at a place. It is asked once for each."""
        return type(self).access is not Plugin.access

    def launch(self, memories: list[Memory]) -> None:
        """The launch begins. An array among a variable's operands is a number in this list."""

    def start(self, threads: Threads) -> None:
        """A batch begins, with fresh shared and local memory."""

    def step(self, number: int, active: Indices) -> None:
        """Threads are about to run one of the program's basic blocks."""

    def frame(self, location: Location, active: Indices) -> None:
        """Threads have entered a function."""

    def line(self, location: Location, active: Indices) -> None:
        """Threads have come to a line, or come back to it from a call."""

    def variable(self, variable: Variable, active: Indices, operands: tuple[Numbers, ...]) -> None:
        """Threads have assigned a variable."""

    def breakpoint(self, active: Indices) -> None:
        """Threads have passed a `breakpoint()`."""

    def exit(self, active: Indices) -> None:
        """Threads have left the kernel."""

    def access(self, access: Access) -> None:
        """Threads have read, written or atomically updated memory."""

    def bad_index(self, bad_index: BadIndex) -> None:
        """Threads have used a bad index."""

    def declare(self, memory: Memory, active: Indices) -> None:
        """Threads have made a local array anew."""

    def arrive(self, site: Site, active: Indices) -> None:
        """Threads have reached a barrier or a warp operation."""

    def synchronize(self, scope: str, active: Indices, groups: Indices) -> None:
        """Threads go on from a barrier of a `warp`, a `block` or the `grid`. Those with one group have met."""

    def fence(self, scope: str, active: Indices) -> None:
        """Threads have passed a fence for their `block` or for the `grid`."""

    def stuck(self, waiting: Wait, absent: int, elsewhere: Wait | None, count: int) -> None:
        """A thread waits for one that will never come, because it has returned or is waiting `elsewhere`."""

    def outside_mask(self, site: Site, active: Indices, mask: int) -> None:
        """Threads have come to a warp operation whose mask leaves them out."""

    def undefined(self, site: Site, active: Indices, origin: int) -> None:
        """Threads have stored a value that is undefined, or indexed or branched by it. `origin` is the first's."""

    def raised(self, site: Site, active: Indices, error: BaseException) -> None:
        """Threads have raised an exception."""

    def stopped(self, site: Site, active: Indices, turns: int, reason: str) -> None:
        """The launch ends here, in a loop that "repeats" itself, "waits" in vain, or is over its "limit"."""

    def finish(self) -> None:
        """The batch is over."""


def _shown(number: int, shape: tuple[int, ...]) -> Index:
    return number if len(shape) == 1 else tuple(map(int, np.unravel_index(number, shape, order="F")))


def _flat(index: Index, shape: tuple[int, ...]) -> int:
    return int(np.ravel_multi_index(index, shape, order="F") if isinstance(index, tuple) else index)
