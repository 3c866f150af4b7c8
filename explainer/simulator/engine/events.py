"""The interface between the engine and the checks. To add a check, subclass `Plugin`.

The engine runs a *batch* of whole blocks at a time, and calls the plugins in the order of their list. One call covers
all the threads that run an instruction together. They are given as `active`, a sorted array of positions in the
batch. Across the whole launch a thread is identified by its *number*, which is `Threads.numbers[position]`.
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


@dataclass(frozen=True)
class Grid:
    """A launch's gridDim and blockDim. A thread's number is `block << shift | thread`, with both indices flattened."""

    blocks: tuple[int, ...]
    threads: tuple[int, ...]

    @cached_property
    def block_size(self) -> int:
        return prod(self.threads)

    @cached_property
    def shift(self) -> int:
        """The bits for a thread within its block. They cover a warp, so `number // WARP_SIZE` identifies the warp."""
        return (max(self.block_size, WARP_SIZE) - 1).bit_length()

    def indices_of(self, number: int) -> tuple[Index, Index]:
        """Return the blockIdx and threadIdx of the thread with this number."""
        block, thread = divmod(int(number), 1 << self.shift)
        return _unflatten(block, self.blocks), _unflatten(thread, self.threads)

    def number(self, block: Index, thread: Index = 0) -> int:
        """Return the number of the thread with this blockIdx and threadIdx. Either may be already flattened."""
        return _flatten(block, self.blocks) << self.shift | _flatten(thread, self.threads)


ONE_THREAD = Grid((1,), (1,))


class Threads(NamedTuple):
    """The threads of a batch. Each array has one entry for each position in the batch."""

    numbers: Indices
    blocks: Indices  # The position of the thread's block among the batch's blocks, which is not its blockIdx.
    ranks: Indices | None  # With a seed, the threads of one instruction take effect in this order.


@dataclass(frozen=True, eq=False)
class AccessPoint:
    """One instruction together with one array that it accesses. A field of an array of structs counts as an array."""

    site: Site  # The instruction: whether it is a "read", a "write" or an "atomic", its dtype and its line.
    memory: Memory
    name: str  # The array's name, such as "tile", or "particles.mass" for a field.
    shape: tuple[int, ...]


class Access(NamedTuple):
    """One execution of a load, a store or an atomic. The arrays have one entry for each active thread."""

    point: AccessPoint
    active: Indices
    addresses: Indices  # Byte offsets in `point.memory.allocation`.
    values: Numbers  # What was read, or what was left in memory. It may be one scalar for all the threads.


class BadIndex(NamedTuple):
    """Threads whose index is out of bounds or negative. The last four fields describe only the first of them."""

    site: Site
    memory: Memory
    active: Indices
    is_outside: bool  # True if the index is out of bounds. False if it is negative and counts from the end.
    index: tuple[Any, ...]  # type: ignore[assignment]  # An axis that is not indexed has `slice(None)`.
    address: int  # The byte at which the array or slice that is being indexed starts.
    shape: tuple[int, ...]  # The lengths and strides of the axes that are indexed.
    strides: tuple[int, ...]


class Wait(NamedTuple):
    """A thread that is waiting at a barrier or a warp operation."""

    site: Site
    thread: int  # Its position in the batch.
    mask: int | None  # The mask of a warp operation. None for a barrier, and for `elsewhere` in `stuck`.


class StopLaunch(Exception):
    """Ends the launch early. The engine raises it after reporting the cause, and a plugin may raise it at any time."""


class Plugin:
    """Observes a launch. A check overrides the methods that it needs, and must not modify their arguments."""

    wants_marks = False
    """`frame`, `line` and `variable` are slow, so they are called only if some plugin has this set after `start`."""

    def wants_accesses(self, point: AccessPoint) -> bool:
        """Called once for each point, before its first access. Return whether `access` should be called for it."""
        return type(self).access is not Plugin.access

    def launch(self, memories: list[Memory]) -> None:
        """Called once, before anything runs, with the array arguments and then the arrays that the kernel declares."""

    def start(self, threads: Threads) -> None:
        """Called before each batch runs, with its threads. Its shared and local memory is new and uninitialised."""

    def finish(self) -> None:
        """Called after each batch, even if the launch was stopped in the middle of it."""

    def step(self, number: int, active: Indices) -> None:
        """Called before threads run the basic block `Program.blocks[number]`, except for the prologue, number 0."""

    def frame(self, location: Location, active: Indices) -> None:
        """Called when threads enter the kernel or a user's device function. `location` is its first line."""

    def line(self, location: Location, active: Indices) -> None:
        """Called before threads run a source line, and again when a user's device function returns to that line."""

    def variable(self, variable: Variable, active: Indices, operands: tuple[Numbers, ...]) -> None:
        """Called after threads assign a variable. `operands` are the parts of the value, as `variable.form` describes.

        Each part has one entry for each active thread, or is one scalar. An array is an index into `launch`'s list.
        """

    def breakpoint(self, active: Indices) -> None:
        """Called when threads run `breakpoint()`. They do not pause."""

    def exit(self, active: Indices) -> None:
        """Called when threads leave the kernel, by returning or by raising an exception."""

    def access(self, access: Access) -> None:
        """Called after each load, store or atomic has taken effect, at the points that `wants_accesses` accepted."""

    def bad_index(self, bad_index: BadIndex) -> None:
        """Called when threads index an array out of bounds or with a negative number, before any access is made.

        A thread that is out of bounds skips the access: it stores nothing, or loads a poison value.
        """

    def negative_slice(self, site: Site, memory: Memory, active: Indices, start: int) -> None:
        """Called when threads slice an array from a computed start below zero. `start` is the first thread's."""

    def declare(self, memory: Memory, active: Indices) -> None:
        """Called each time that threads run `cuda.local.array`. Their copies of `memory` are uninitialised again."""

    def arrive(self, site: Site, active: Indices) -> None:
        """Called when threads reach a barrier or a warp operation, before they wait there for the others."""

    def synchronize(self, scope: str, active: Indices, groups: Indices) -> None:
        """Called when threads are released from a barrier of a "warp", a "block" or the "grid", which is `scope`.

        Threads with the same entry in `groups` have synchronised with each other. Here `active` may be unsorted.
        A warp's votes and shuffles do not order memory, so this is not called for them.
        """

    def fence(self, scope: str, active: Indices) -> None:
        """Called when threads run a memory fence. `scope` is "block" for `threadfence_block`, and otherwise "grid"."""

    def stuck(self, waiting: Wait, absent: int, elsewhere: Wait | None, count: int) -> None:
        """Called when all remaining threads are waiting and none can continue, unless a thread has raised an exception.

        `waiting` is one of them, and `absent` is the position of a thread that it waits for. That thread is waiting
        `elsewhere`, or has exited if that is None. `count` groups are stuck like `waiting`. They are then released.
        """

    def outside_mask(self, site: Site, active: Indices, mask: int) -> None:
        """Called after `arrive`, for threads whose own lane is not in their mask. `mask` is the first thread's."""

    def undefined(self, site: Site, active: Indices, origin: int) -> None:
        """Called when threads use an undefined value, such as an unassigned variable, in a store, an index or a branch.

        `Program.origins[origin]` says why the first thread's value is undefined.
        """

    def raised(self, site: Site, active: Indices, error: BaseException) -> None:
        """Called after `exit`, for threads that raised `error`. Inside a recursive call, this ends the launch."""

    def stopped(self, site: Site, active: Indices, iterations: int, reason: str) -> None:
        """Called just before the launch is stopped because the loop at `site` has not ended after `iterations`.

        `reason` is "repeats" if the threads' state repeated, "waits" if they spin on an atomic while no thread changes
        memory, or "limit" if the loop reached the step limit.
        """


def _unflatten(number: int, shape: tuple[int, ...]) -> Index:
    return number if len(shape) == 1 else tuple(map(int, np.unravel_index(number, shape, order="F")))


def _flatten(index: Index, shape: tuple[int, ...]) -> int:
    return int(np.ravel_multi_index(index, shape, order="F") if isinstance(index, tuple) else index)
