"""Carries out the instructions that need more than arithmetic, such as loads and stores, for one batch of blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.buffers import device_array
from explainer.simulator.engine import atomics
from explainer.simulator.engine.events import Access, AccessPoint, BadIndex, Grid, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Allocation, Memory
from explainer.simulator.engine.progress import Limit
from explainer.simulator.frontend.ir import ATOMICS, OPEN_BOUND, WARP_SIZE, Indexing, Numbers, Site, Variable

# An out-of-bounds index gives INVALID_OFFSET. Further indexing may add to it, but it stays below MIN_VALID_OFFSET.
INVALID_OFFSET, MIN_VALID_OFFSET = -(2**62), -(2**61)
# With this many threads it pays to convert addresses to indices: NumPy gathers aligned elements several times as fast.
MANY_THREADS = 256
MAX_PRINTED_LINES = 10_000

Handlers = Sequence[Callable[[Access], None]]  # The `access` method of each plugin that wants a point.


@dataclass
class Run:
    """The state that all the batches of one launch share."""

    grid: Grid
    memories: list[Memory]
    scalars: list[Numbers]
    plugins: Sequence[Plugin]
    limit: Limit
    random: np.random.Generator | None
    points: dict[tuple[Site, int], tuple[AccessPoint, Handlers]] = field(default_factory=dict)
    recursive_locals: dict[tuple[int, int], int] = field(default_factory=dict)
    """Maps a local array of a recursive function, and a call depth, to the memory that is used at that depth."""
    printed: list[str] = field(default_factory=list)
    unprinted: int = 0
    cost: int = 0
    raised: BaseException | None = None


class Batch:
    """Whole blocks that run together. Each public method that takes `active` first is the IR operation of that name."""

    def __init__(self, run: Run, blocks: Indices) -> None:
        self.run, self.block_count = run, len(blocks)
        self.all_threads = np.arange(len(blocks) * run.grid.block_size)
        block_positions, threads = np.divmod(self.all_threads, run.grid.block_size)
        ranks = None if run.random is None else run.random.permutation(len(threads))
        self.threads = Threads(blocks[block_positions] << run.grid.shift | threads, block_positions, ranks)
        self.changes = 0  # Increases whenever memory may have changed.
        self.callers: list[tuple[Location, Location]] = []
        """For each recursive call in progress: its line, and the caller that the function's IR was translated for."""
        self._has_invalid_offsets = False
        allocated = set()  # All dynamic shared arrays have one allocation.
        for memory in run.memories:
            if memory.pitch:
                owners = self.all_threads if memory.space == "local" else block_positions
                memory.assign_copies(owners, needs_allocating=memory.allocation not in allocated)
                allocated.add(memory.allocation)

    def notify(self, event: str, *arguments: Any) -> None:
        """Call the method named `event` on every plugin."""
        for plugin in self.run.plugins:
            getattr(plugin, event)(*arguments)

    def with_callers(self, location: Location) -> Location:
        """Return a location with its real callers. In a recursive function they are known only at run time."""
        if not self.callers or location.caller is None:
            return location
        call, translated_for = self.callers[-1]
        caller = call if location.caller == translated_for else self.with_callers(location.caller)
        return location._replace(caller=caller)

    def argument(self, _: Indices, position: int) -> Numbers:
        return self.run.scalars[position]

    def dynamic_length(self, _: Indices, memory: int) -> Numbers:
        return np.int64(self.run.memories[memory].shape[0])

    def position(self, _: Indices, which: tuple[str, int]) -> Numbers:
        """Return laneid, or one coordinate of threadIdx, blockIdx, blockDim or gridDim, for all threads."""
        name, axis = which
        grid, numbers = self.run.grid, self.threads.numbers
        shape = (*(grid.threads if name in ("threadIdx", "blockDim") else grid.blocks), 1, 1)
        if name.endswith("Dim"):
            return np.int32(shape[axis])
        if name == "laneid":
            values = numbers % WARP_SIZE
        elif shape[axis] == 1:
            return np.int32(0)
        else:
            flat = numbers >> grid.shift if name == "blockIdx" else numbers & ((1 << grid.shift) - 1)
            values = flat // prod(shape[:axis]) % shape[axis]
        is_uniform = len(values) == 1 or (name == "blockIdx" and self.block_count == 1)
        return np.int32(values[0] if is_uniform else values)

    def active_mask(self, active: Indices, _: None) -> Numbers:
        numbers = self.threads.numbers[active]
        warps = np.unique(numbers // WARP_SIZE, return_inverse=True)[1]
        return np.bincount(warps, 1 << (numbers % WARP_SIZE)).astype(np.uint32)[warps]

    def declare(self, active: Indices, _: None, number: int) -> Numbers:
        """Declare a local array, and return the number of its memory. Each depth of recursion has its own."""
        memories, key = self.run.memories, (number, len(self.callers))
        if self.callers and key not in self.run.recursive_locals:
            self.run.recursive_locals[key] = len(memories)
            allocation = Allocation(cell=memories[number].allocation.cell)
            memories.append(replace(memories[number], allocation=allocation))
            memories[-1].assign_copies(self.all_threads, needs_allocating=True)
        number = self.run.recursive_locals.get(key, number)
        self.notify("declare", memories[number], active)
        return np.int64(number)

    def use(self, active: Indices, site: Site, origins: Numbers) -> None:
        """Report the threads that use an undefined value. The origin of a defined value is 0."""
        if origins.any() if origins.ndim else origins:
            origins = np.broadcast_to(origins, len(active))
            self.notify("undefined", site, active[origins != 0], int(origins[origins != 0][0]))

    def breakpoint(self, active: Indices, _: None) -> None:
        self.notify("breakpoint", active)

    def frame(self, active: Indices, location: Location) -> None:
        self.notify("frame", self.with_callers(location), active)

    def line(self, active: Indices, location: Location) -> None:
        self.notify("line", self.with_callers(location), active)

    resume = line

    def variable(self, active: Indices, variable: Variable, *operands: Numbers) -> None:
        location = self.with_callers(variable.location)
        self.notify("variable", variable._replace(location=location), active, operands)

    def fence(self, active: Indices, scope: str) -> None:
        self.notify("fence", scope, active)

    def print(self, active: Indices, template: str, *values: Numbers) -> None:
        count = min(len(active), MAX_PRINTED_LINES - len(self.run.printed))
        columns = [np.broadcast_to(value, len(active))[:count].tolist() for value in values]
        self.run.printed += [template.format(*(column[row] for column in columns)) for row in range(count)]
        self.run.unprinted += len(active) - count

    def index(self, active: Indices, how: Indexing, memory: Numbers, offset: Numbers, *axes: Any) -> Numbers:
        """Return the byte offset after indexing. `axes` has the index, the length and the stride of each axis."""
        result = offset
        for axis in range(0, len(axes), 3):
            index, length = axes[axis], axes[axis + 1]
            if index.ndim or length.ndim:  # As an unsigned number, a negative index is too large.
                is_bad = bool(np.count_nonzero(index.view(np.uint64) >= np.uint64(length)))
            else:
                is_bad = not 0 <= index < length
            if is_bad:
                return self._index_and_report(active, how, memory, offset, axes)
            result = result + index * axes[axis + 2]
        return result

    def _index_and_report(
        self, active: Indices, how: Indexing, memory: Numbers, offset: Numbers, axes: Sequence[Numbers]
    ) -> Numbers:
        """The slow path of `index`, for when some thread's index is negative or out of bounds."""
        table = np.array([np.broadcast_to(operand, len(active)) for operand in axes])
        indices, lengths, strides = table[0::3], table[1::3], table[2::3]  # Indexed by axis, then by thread.
        offset = np.broadcast_to(offset, len(active))
        is_signed = np.array([sign for sign in how.signs if sign is not None])
        is_negative = (indices < 0) & is_signed[:, None]
        wrapped = np.where(is_negative, indices + lengths, indices)
        was_valid = offset > MIN_VALID_OFFSET
        is_outside = ((wrapped < 0) | (wrapped >= lengths)).any(axis=0)
        for outside, is_chosen in ((True, is_outside), (False, is_negative.any(axis=0) & ~is_outside)):
            for number, part in _group_by_memory(memory, is_chosen & was_valid):
                first, array = part[0], self.run.memories[number]
                index = tuple(_index_as_written(indices[:, first].tolist(), how.signs))
                address = int(offset[first]) + array.start
                view = tuple(lengths[:, first].tolist()), tuple(strides[:, first].tolist())
                bad_index = BadIndex(how.site, array, active[part], outside, index, address, *view)
                self.notify("bad_index", bad_index)
        self._has_invalid_offsets |= bool(is_outside.any())
        return np.where(was_valid & ~is_outside, offset + (wrapped * strides).sum(axis=0), INVALID_OFFSET)

    def slice_start(
        self, active: Indices, site: Site, memory: Numbers, offset: Numbers, start: Numbers
    ) -> None:
        """Report the threads whose slice has a negative start."""
        if np.count_nonzero(start < 0) if start.ndim else start < 0:
            starts = np.broadcast_to(start, len(active))
            is_negative = (starts < 0) & (starts != -OPEN_BOUND) & (offset > MIN_VALID_OFFSET)
            for number, part in _group_by_memory(memory, is_negative):
                self.notify(
                    "negative_slice", site, self.run.memories[number], active[part], int(starts[part[0]])
                )

    def load(self, active: Indices, site: Site, memory: Numbers, offset: Numbers) -> Numbers:
        if self._must_split(memory, offset):
            return self._split(self.load, active, site, memory, offset)
        point, handlers, data, addresses = self._locate(active, site, memory, offset)
        size = site.dtype.itemsize
        if len(active) == 1 or not (offset.ndim or point.memory.pitch):  # All the threads load one value.
            values = data[addresses[0]]
        elif len(active) >= MANY_THREADS and point.memory.allocation.cell % size == 0:
            values = data[::size].take(addresses >> (size.bit_length() - 1))
        else:
            values = data[addresses]
        access = Access(point, active, addresses, values)
        for handle in handlers:
            handle(access)
        return values

    def store(self, active: Indices, site: Site, memory: Numbers, offset: Numbers, values: Numbers) -> Any:
        if self._must_split(memory, offset):
            return self._split(self.store, active, site, memory, offset, values)
        point, handlers, data, addresses = self._locate(active, site, memory, offset)
        if self.threads.ranks is not None and values.ndim:  # Of two stores to one address, the later remains.
            order = self.threads.ranks[active].argsort()
            data[addresses[order]] = values[order]
        else:
            data[addresses] = values
        self.changes += 1
        access = Access(point, active, addresses, values)
        for handle in handlers:
            handle(access)
        return values

    def atomic(self, active: Indices, site: Site, memory: Numbers, offset: Numbers, *operands: Any) -> Any:
        """Apply an atomic and return the old values. `operands` are its value, and what compare-and-swap expects."""
        if self._must_split(memory, offset):
            return self._split(self.atomic, active, site, memory, offset, *operands)
        point, handlers, data, addresses = self._locate(active, site, memory, offset)
        ranks = self.threads.ranks
        order = np.arange(len(active)) if ranks is None else ranks[active].argsort()
        values, expected = (np.full(len(active), operand) for operand in operands)
        old, new = atomics.apply(ATOMICS.index(site.operation), data, addresses, order, values, expected)
        self.changes += old.tobytes() != new.tobytes()
        access = Access(point, active, addresses, new)
        for handle in handlers:
            handle(access)
        return old

    def _locate(
        self, active: Indices, site: Site, number: int, offset: Numbers
    ) -> tuple[AccessPoint, Handlers, Any, Indices]:
        """Return an access's point, its handlers, a view of memory that addresses can index, and the addresses."""
        memory = self.run.memories[number]
        if memory.starts is not None:
            addresses = offset + (memory.starts if active is self.all_threads else memory.starts[active])
        elif offset.ndim:
            addresses = offset + memory.start if memory.start else offset
        else:
            addresses = np.empty(len(active), np.int64)  # This is faster than np.full.
            addresses.fill(int(offset) + memory.start)
        known = self.run.points.get((site, number))
        if known is None:
            name, shape, _ = memory.element(int(addresses[0]))
            point = AccessPoint(site, memory, name, shape)
            handlers = [plugin.access for plugin in self.run.plugins if plugin.wants_accesses(point)]
            known = self.run.points[site, number] = point, handlers
        if memory.allocation.before_writing and site.kind != "read":
            memory.allocation.before_writing(addresses)
        return known[0], known[1], memory.allocation.at_each_byte(site.dtype), addresses

    def _must_split(self, memory: Numbers, offset: Numbers) -> bool:
        """Return whether the threads may be accessing different arrays, or some of them are out of bounds."""
        return type(memory) is np.ndarray or (self._has_invalid_offsets and offset.min() <= MIN_VALID_OFFSET)

    def _split(self, method: Any, active: Indices, site: Site, memory: Numbers, *operands: Any) -> Numbers:
        """Call `method` once for each array. Out-of-bounds threads are left out, and their result is poison."""
        is_valid = operands[0] > MIN_VALID_OFFSET  # The first operand is the offset.
        if memory.min() == memory.max() and is_valid.all():
            return method(active, site, memory.min(), *operands)
        results = device_array(len(active), site.dtype).values
        for number, part in _group_by_memory(memory, np.broadcast_to(is_valid, len(active))):
            own_operands = [operand[part] if operand.ndim else operand for operand in operands]
            results[part] = method(active[part], site, number, *own_operands)
        return results


def _group_by_memory(memory: Numbers, is_chosen: Numbers) -> Iterator[tuple[int, Indices]]:
    """Yield the number of each memory that the chosen threads use, with those threads' positions in `active`."""
    for number in np.flatnonzero(np.bincount(np.ravel(memory))).tolist():
        part = np.flatnonzero(is_chosen & (memory == number))
        if len(part):
            yield number, part


def _index_as_written(indices: list[int], signs: tuple[bool | None, ...]) -> Iterator[int | slice]:
    """Yield `:` for each axis that is not indexed, and each index as the signed or unsigned number that it was."""
    for is_signed in signs:
        if is_signed is None:
            yield slice(None)
        else:
            yield indices.pop(0) if is_signed else indices.pop(0) % 2**64
