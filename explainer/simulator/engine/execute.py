"""Run a whole grid, a batch of blocks at a time."""

from collections.abc import Iterator, Mapping
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.memory import allocate
from explainer.simulator.buffers import Buffer, poison
from explainer.simulator.engine.batch import Batch, Run
from explainer.simulator.engine.events import Indices, Place, Site
from explainer.simulator.engine.memory import Allocation, Memory, c_strides, cell_of, global_memories
from explainer.simulator.engine.scheduler import Scheduler
from explainer.simulator.frontend.code import Declared
from explainer.simulator.frontend.program import Program

# Enough to hide Python's cost, and few enough that a batch's registers stay in the processor's cache.
THREADS_AT_ONCE = 1 << 14
# About what the largest GPU holds at once. Threads can wait only for others that have started.
RESIDENT_THREADS = 1 << 18
PRIVATE_BYTES_AT_ONCE = 1 << 25


def is_dynamic(array: Declared) -> bool:
    """Return whether an array is the shared memory whose size the launch gives."""
    return array.space == "shared" and array.shape == (0,)


def bytes_of(array: Declared) -> int:
    """Return the size of one copy of a declared array."""
    return prod(array.shape) * array.dtype.itemsize


def lay_out(program: Program, arrays: Mapping[str, NDArray[Any] | Buffer], shared_bytes: int) -> list[Memory]:
    """Return a launch's memories. Shared and local ones get their bytes batch by batch."""
    memories = global_memories(arrays)
    names, dynamic = set(arrays), Allocation(np.empty(0, np.uint8))
    for array in program.declared:
        name = array.name
        while name in names and array.space != "constant":
            name += "'"
        names.add(name)
        if array.space == "constant":
            memories += global_memories({name: array.values[0]}, "constant")
            continue
        # Every dynamic array starts at the same byte, whatever its type.
        shape = (shared_bytes // array.dtype.itemsize,) if is_dynamic(array) else array.shape
        allocation = dynamic if is_dynamic(array) else Allocation(np.empty(0, np.uint8))
        allocation.cell = gcd(allocation.cell, cell_of(array.dtype))
        pitch = -(-max(1, shared_bytes if is_dynamic(array) else bytes_of(array)) // 16) * 16
        strides = c_strides(shape, array.dtype.itemsize)
        memories.append(Memory(name, array.space, array.dtype, shape, strides, allocation, pitch=pitch))
    for number, memory in enumerate(memories):
        memory.allocation.may_change |= number in program.changed_memories
        memory.allocation.cell = gcd(memory.allocation.cell, program.finest_view)
    return memories


def execute(program: Program, run: Run, cohort_count: int = 0) -> None:
    """Run every block. With a `cohort_count`, each batch's threads are split into so many, which take turns."""
    places: dict[tuple[Site, int], Place] = {}
    with np.errstate(all="ignore"):  # A GPU makes infinities and wraps without a word.
        for blocks in _batches(program, run):
            batch = Batch(run, blocks, places)
            _renew_private_memory(run.memories, batch)
            batch.announce("start", batch.threads)
            order = batch.everyone if batch.threads.ranks is None else batch.threads.ranks
            try:
                Scheduler(program, batch, order * cohort_count // len(order) if cohort_count else None).run()
            finally:
                batch.announce("finish")


def _batches(program: Program, run: Run) -> Iterator[Indices]:
    size, count = run.grid.block_size, prod(run.grid.blocks)
    private = sum(memory.pitch * (size if memory.space == "local" else 1) for memory in run.memories)
    at_once = max(1, min(THREADS_AT_ONCE // size, PRIVATE_BYTES_AT_ONCE // (private + 1)))
    if "spin" in program.features:
        at_once = max(1, min(RESIDENT_THREADS // size, 8 * PRIVATE_BYTES_AT_ONCE // (private + 1)))
    if "grid barrier" in program.features:
        at_once = count
    order = np.arange(count) if run.random is None else run.random.permutation(count)
    return (order[first : first + at_once] for first in range(0, count, at_once))


def _renew_private_memory(memories: list[Memory], batch: Batch) -> None:
    renewed = set()
    for memory in memories:
        if not memory.pitch:
            continue
        owners = batch.everyone if memory.space == "local" else batch.threads.blocks
        memory.starts = owners * memory.pitch
        if memory.allocation not in renewed:
            renewed.add(memory.allocation)
            size = int(memory.starts[-1]) + memory.pitch
            data = allocate(
                (size,), np.uint8, f"the {memory.space} array {memory.name}", "Use smaller blocks."
            )
            poison(data.view(memory.dtype) if memory.dtype.fields is None else data)
            memory.allocation.renew(data)
