"""Some whole blocks that run together, and what their instructions do to memory."""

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
from explainer.simulator.frontend.ir import ATOMICS, WARP_SIZE, Indexing, Numbers, Site, Variable

# The offset of whatever a bad index leads to. Any offset past half of it is nowhere too.
NOWHERE = -(2**62)
# For so many, it pays to turn addresses into indices: NumPy gathers aligned elements several times as fast.
MANY_THREADS = 256
MAX_PRINTED_LINES = 10_000


@dataclass
class Run:
    """What the batches of one launch share."""

    grid: Grid
    memories: list[Memory]
    scalars: list[Numbers]
    plugins: Sequence[Plugin]
    limit: Limit
    random: np.random.Generator | None
    places: dict[tuple[Site, int], tuple[AccessPoint, list[Any]]] = field(default_factory=dict)
    """Each place so far, with the listeners' methods that hear of it."""
    own_locals: dict[tuple[int, int], int] = field(default_factory=dict)
    """For a local memory of a recursive function and a depth of calls, the memory that is used there."""
    printed: list[str] = field(default_factory=list)
    unprinted: int = 0
    cost: int = 0
    raised: BaseException | None = None


class Batch:
    """A method that takes `active` first is the operation of that name in the IR, done by those threads."""

    def __init__(self, run: Run, blocks: Indices) -> None:
        size = run.grid.block_size
        self.run, self.block_count, self.everyone = run, len(blocks), np.arange(len(blocks) * size)
        positions, threads = np.divmod(self.everyone, size)
        ranks = None if run.random is None else run.random.permutation(len(self.everyone))
        self.threads = Threads(blocks[positions] << run.grid.shift | threads, positions, ranks)
        self.changes = 0
        """Rises whenever memory may have changed."""
        self.callers: list[tuple[Location, Location]] = []
        """The calls of recursive functions that are under way, each with the caller that its body was written for."""
        self._has_strayed, renewed = False, set()
        for memory in (memory for memory in run.memories if memory.pitch):
            memory.give_to(
                self.everyone if memory.space == "local" else positions, memory.allocation not in renewed
            )
            renewed.add(memory.allocation)

    def announce(self, event: str, *details: Any) -> None:
        """Call a method of every listener."""
        for plugin in self.run.plugins:
            getattr(plugin, event)(*details)

    def argument(self, _: Indices, position: int) -> Numbers:
        return self.run.scalars[position]

    def dynamic_length(self, _: Indices, memory: int) -> Numbers:
        return np.int64(self.run.memories[memory].shape[0])

    def position(self, _: Indices, which: tuple[str, int]) -> Numbers:
        """Return one coordinate of threadIdx, blockIdx, blockDim or gridDim, or the laneid, for everyone."""
        (name, axis), grid, numbers = which, self.run.grid, self.threads.numbers
        shape = (*(grid.threads if name in ("threadIdx", "blockDim") else grid.blocks), 1, 1)
        if name.endswith("Dim"):
            return np.int32(shape[axis])
        if name == "laneid":
            values = numbers % WARP_SIZE
        elif shape[axis] == 1:
            return np.int32(0)
        else:
            flat = numbers >> grid.shift if name == "blockIdx" else numbers & (1 << grid.shift) - 1
            values = flat // prod(shape[:axis]) % shape[axis]
        is_shared = len(values) == 1 or (name == "blockIdx" and self.block_count == 1)
        return np.int32(values[0] if is_shared else values)

    def active_mask(self, active: Indices, _: None) -> Numbers:
        numbers = self.threads.numbers[active]
        warps = np.unique(numbers // WARP_SIZE, return_inverse=True)[1]
        return np.bincount(warps, 1 << numbers % WARP_SIZE).astype(np.uint32)[warps]

    def index(
        self, active: Indices, form: Indexing, memory: Numbers, offset: Numbers, *axes: Numbers
    ) -> Numbers:
        """Return the offset that an index leads to. `axes` has the index, length and stride for each in turn."""
        moved = offset
        for axis in range(0, len(axes), 3):
            index, length = axes[axis], axes[axis + 1]
            if (
                np.count_nonzero(index.view(np.uint64) >= np.uint64(length))
                if index.ndim or length.ndim
                else not 0 <= index < length
            ):
                return self._locate_strays(active, form, memory, offset, axes)
            moved = moved + index * axes[axis + 2]
        return moved

    def load(self, active: Indices, site: Site, memory: Numbers, offset: Numbers) -> Numbers:
        if self._has_strayed or type(memory) is np.ndarray:
            return self._in_parts(self._load, active, site, memory, offset)
        return self._load(active, site, memory, offset)

    def store(self, active: Indices, site: Site, memory: Numbers, offset: Numbers, values: Numbers) -> None:
        if self._has_strayed or type(memory) is np.ndarray:
            self._in_parts(self._store, active, site, memory, offset, values)
        else:
            self._store(active, site, memory, offset, values)

    def atomic(
        self, active: Indices, site: Site, memory: Numbers, offset: Numbers, *operands: Numbers
    ) -> Numbers:
        """Do an atomic, given its value and what it expects. Return what was there."""
        return self._in_parts(self._update, active, site, memory, offset, *operands)

    def declare(self, active: Indices, _: None, number: int) -> Numbers:
        """Make a local array anew, and return its memory. Each depth of recursion has its own."""
        memories, key = self.run.memories, (number, len(self.callers))
        if self.callers and key not in self.run.own_locals:
            self.run.own_locals[key] = len(memories)
            allocation = Allocation(np.empty(0, np.uint8), cell=memories[number].allocation.cell)
            memories.append(replace(memories[number], allocation=allocation))
            memories[-1].give_to(self.everyone, is_new=True)
        number = self.run.own_locals.get(key, number)
        self.announce("declare", memories[number], active)
        return np.int64(number)

    def use(self, active: Indices, site: Site, origins: Numbers) -> None:
        if origins.any() if origins.ndim else origins:
            origins = np.broadcast_to(origins, len(active))
            self.announce("undefined", site, active[origins != 0], int(origins[origins != 0][0]))

    def breakpoint(self, active: Indices, _: None) -> None:
        self.announce("breakpoint", active)

    def frame(self, active: Indices, location: Location) -> None:
        self.announce("frame", self.in_full(location), active)

    def line(self, active: Indices, location: Location) -> None:
        self.announce("line", self.in_full(location), active)

    resume = line

    def variable(self, active: Indices, variable: Variable, *operands: Numbers) -> None:
        self.announce(
            "variable", variable._replace(location=self.in_full(variable.location)), active, operands
        )

    def in_full(self, location: Location) -> Location:
        """Return a line with its real callers, which for a recursive function are known only now."""
        if not self.callers or location.caller is None:
            return location
        call, written_for = self.callers[-1]
        return location._replace(
            caller=call if location.caller == written_for else self.in_full(location.caller)
        )

    def fence(self, active: Indices, scope: str) -> None:
        self.announce("fence", scope, active)

    def print(self, active: Indices, template: str, *values: Numbers) -> None:
        room = MAX_PRINTED_LINES - len(self.run.printed)
        columns = [np.broadcast_to(each, len(active))[:room].tolist() for each in (active, *values)]
        self.run.printed += [template.format(*row[1:]) for row in zip(*columns, strict=True)]
        self.run.unprinted += max(0, len(active) - room)

    def _find(
        self, active: Indices, site: Site, number: int, offset: Numbers
    ) -> tuple[AccessPoint, list[Any], Any, Numbers, Indices]:
        """Return an access's place and hearers, the cells to index, and its address as it comes and by thread."""
        memory = self.run.memories[number]
        if memory.starts is None:
            address = offset + memory.start if memory.start else offset
        else:
            address = offset + (memory.starts if active is self.everyone else memory.starts[active])
        if address.ndim:
            addresses = address
            if len(active) == 1:
                address = address[0]
        else:
            addresses = np.empty(len(active), np.int64)
            addresses.fill(address)
        known = self.run.places.get((site, number))
        if known is None:
            place = AccessPoint(site, memory, *memory.element(int(addresses[0]))[:2])
            hearers = [plugin.access for plugin in self.run.plugins if plugin.wants_accesses(place)]
            known = self.run.places[site, number] = place, hearers
        if memory.allocation.before_writing and site.kind != "read":
            memory.allocation.before_writing(addresses)
        return known[0], known[1], memory.allocation.at_each_byte(site.dtype), address, addresses

    def _load(self, active: Indices, site: Site, memory: int, offset: Numbers) -> Numbers:
        place, hearers, cells, address, addresses = self._find(active, site, memory, offset)
        allocation, size = place.memory.allocation, site.dtype.itemsize
        if len(active) >= MANY_THREADS and address.ndim and allocation.cell % size == 0:
            values = cells[::size].take(address >> size.bit_length() - 1)
        else:
            values = cells[address]
        _tell(hearers, Access(place, active, addresses, values))
        return values

    def _store(self, active: Indices, site: Site, memory: int, offset: Numbers, values: Numbers) -> Numbers:
        place, hearers, cells, _, addresses = self._find(active, site, memory, offset)
        if self.threads.ranks is not None and values.ndim:  # Where threads collide, the last one wins.
            order = self.threads.ranks[active].argsort()
            cells[addresses[order]] = values[order]
        else:
            cells[addresses] = values
        self.changes += 1
        _tell(hearers, Access(place, active, addresses, values))
        return values

    def _update(
        self, active: Indices, site: Site, memory: int, offset: Numbers, *operands: Numbers
    ) -> Numbers:
        place, hearers, cells, _, addresses = self._find(active, site, memory, offset)
        ranks = self.threads.ranks
        order = np.arange(len(active)) if ranks is None else ranks[active].argsort()
        values, expected = (np.full(len(active), each) for each in operands)
        old, new = atomics.update(ATOMICS.index(site.operation), cells, addresses, order, values, expected)
        self.changes += old.tobytes() != new.tobytes()
        _tell(hearers, Access(place, active, addresses, new))
        return old

    def _in_parts(
        self,
        access: Callable[..., Numbers],
        active: Indices,
        site: Site,
        memory: Numbers,
        offset: Numbers,
        *rest: Numbers,
    ) -> Numbers:
        """Do an access one memory at a time. A thread that is nowhere does nothing, and reads rubbish."""
        is_somewhere = offset > NOWHERE // 2
        numbers = np.flatnonzero(np.bincount(memory)).tolist() if np.ndim(memory) else [int(memory)]
        if len(numbers) == 1 and is_somewhere.all():
            return access(active, site, numbers[0], offset, *rest)
        results = device_array(len(active), site.dtype).values
        for number, part in _parts(active, numbers, memory, is_somewhere):
            operands = [each[part] if np.ndim(each) else each for each in (offset, *rest)]
            results[part] = access(active[part], site, number, *operands)
        return results

    def _locate_strays(
        self, active: Indices, form: Indexing, memory: Numbers, offset: Numbers, axes: Sequence[Numbers]
    ) -> Numbers:
        site, signs = form
        indices, lengths, strides = (
            np.array([np.broadcast_to(each, len(active)) for each in axes[i::3]]) for i in range(3)
        )
        offset = np.broadcast_to(offset, len(active))
        wraps = (indices < 0) & np.array([sign for sign in signs if sign is not None])[:, None]
        wrapped = indices + wraps * lengths
        is_somewhere = offset > NOWHERE // 2
        is_outside = ((wrapped < 0) | (wrapped >= lengths)).any(axis=0)
        for outside, chosen in ((True, is_outside), (False, wraps.any(axis=0) & ~is_outside)):
            for number, part in _parts(active, np.unique(memory).tolist(), memory, chosen & is_somewhere):
                first, source = part[0], self.run.memories[number]
                given = iter(indices[:, first].tolist())
                index = tuple(
                    slice(None) if sign is None else next(given) % 2**64 if not sign else next(given)
                    for sign in signs
                )
                view = (
                    int(offset[first]) + source.start,
                    tuple(lengths[:, first].tolist()),
                    tuple(strides[:, first].tolist()),
                )
                self.announce("bad_index", BadIndex(site, source, active[part], outside, index, *view))
        self._has_strayed |= bool(is_outside.any())
        return np.where(is_outside | ~is_somewhere, NOWHERE, offset + (wrapped * strides).sum(axis=0))


def _tell(hearers: list[Any], access: Access) -> None:
    for hear in hearers:
        hear(access)


def _parts(
    active: Indices, numbers: list[int], memory: Numbers, chosen: Numbers
) -> Iterator[tuple[int, Indices]]:
    """Yield each memory that some chosen threads use, with their positions."""
    for number in numbers:
        part = np.flatnonzero(np.broadcast_to(chosen & (memory == number), len(active)))
        if len(part):
            yield number, part
