"""Measurements that are too slow to take in every launch. A rule that needs one runs the launch's recording again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin, StopLaunch, Threads
from explainer.simulator.recording import Recording

# A rerun ends with the batch of blocks in which it passes this many accesses. One batch always runs to its end.
ENOUGH_ACCESSES = 1_000_000


class Sampler(Plugin):
    """Watches the accesses of some kinds to one array, and ends the run once it has seen enough of them."""

    def __init__(self, array: str, kinds: Sequence[str]) -> None:
        self._array, self._kinds = array, kinds
        self.accesses = self.blocks = 0

    def run(self, recording: Recording) -> bool:
        """Return whether the launch could be run again."""
        try:
            recording.rerun([self])
        except (InputError, MemoryError):
            return False
        return self.accesses > 0

    def wants_accesses(self, point: AccessPoint) -> bool:
        return point.name == self._array and point.site.kind in self._kinds

    def start(self, threads: Threads) -> None:
        if self.accesses >= ENOUGH_ACCESSES:
            raise StopLaunch
        self.threads = threads
        self.blocks += int(threads.blocks[-1]) + 1

    def access(self, access: Access) -> None:
        self.accesses += len(access.active)


class Reuse(NamedTuple):
    """The loads of one block from one array: all, those of different elements, and those new to their thread."""

    loads: int
    elements: int
    first_loads_by_a_thread: int


class LoadSampler(Sampler):
    """Follows one block from the middle of the first batch, since the blocks at the edges are often untypical."""

    def __init__(self, array: str) -> None:
        super().__init__(array, ["read"])
        self._pairs: list[Indices] = []

    def access(self, access: Access) -> None:
        self.accesses = ENOUGH_ACCESSES
        is_followed = self.threads.blocks[access.active] == (self.blocks - 1) // 2
        self._pairs.append(np.column_stack([access.addresses[is_followed], access.active[is_followed]]))

    def reuse(self) -> Reuse:
        addresses, threads = np.concatenate(self._pairs).T
        pairs = addresses * len(self.threads.numbers) + threads
        return Reuse(len(addresses), len(np.unique(addresses)), len(np.unique(pairs)))


class AtomicSampler(Sampler):
    """Finds the addresses that atomics update: all of them, and those of the first block to make one."""

    def __init__(self, array: str) -> None:
        super().__init__(array, ["atomic"])
        self.addresses: set[int] = set()
        self.addresses_of_one_block: set[int] = set()
        self._followed: tuple[int, int] | None = None  # The block's batch, and its place in that.

    def access(self, access: Access) -> None:
        super().access(access)
        self.addresses.update(np.unique(access.addresses).tolist())
        blocks = self.threads.blocks[access.active]
        batch, block = self._followed = self._followed or (self.blocks, int(blocks[0]))
        if batch == self.blocks:
            self.addresses_of_one_block.update(access.addresses[blocks == block].tolist())


class PaddingSampler(Sampler):
    """Counts a shared array's bank conflicts as it is, and with each of some numbers of elements after every row."""

    def __init__(self, array: str, row_length: int, paddings: Sequence[int]) -> None:
        super().__init__(array, ["read", "write", "atomic"])
        self._row_length = row_length
        self.conflicts = dict.fromkeys([0, *paddings], 0)

    def access(self, access: Access) -> None:
        from explainer.simulator.checks.meter import bank_conflicts  # It needs numba.

        super().access(access)
        memory = access.point.memory
        offsets, element_size = access.addresses % memory.pitch, memory.dtype.itemsize
        rows = offsets // (self._row_length * element_size)
        for padding in self.conflicts:
            padded = access._replace(addresses=offsets + rows * padding * element_size)
            self.conflicts[padding] += bank_conflicts(padded, self.threads.numbers)
