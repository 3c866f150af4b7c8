"""The way into the engine: lays out a launch's memory, and runs the whole grid one batch of blocks at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from math import ceil, gcd, prod

import numpy as np

from explainer.simulator.engine.batch import Batch, Run
from explainer.simulator.engine.events import Indices, StopLaunch
from explainer.simulator.engine.memory import Allocation, ArrayArgument, Memory, cell_size, global_memories
from explainer.simulator.engine.scheduler import Scheduler
from explainer.simulator.frontend.ir import Program, c_strides

# Enough threads to hide Python's overhead, and few enough that a batch's registers stay in the CPU's cache.
BATCH_THREADS = 1 << 14
BATCH_BYTES = 1 << 25  # Of shared and local memory.
# About as many threads as the largest GPU runs at once. A thread can wait only for another that has started.
RESIDENT_THREADS = 1 << 18
RESIDENT_BYTES = 1 << 28
COPY_ALIGNMENT = 16  # Of each block's copy of a shared array, and each thread's copy of a local one.

Grouping = Callable[[Indices], Indices]
"""Given each thread's rank in the batch, returns the number of its thread group. A group runs in lockstep."""


def lay_out(program: Program, arrays: Mapping[str, ArrayArgument], shared_bytes: int) -> list[Memory]:
    """Return the memories of a launch. Shared and local arrays are allocated later, for each batch."""
    memories = global_memories(arrays)
    names = set(arrays)
    dynamic = Allocation()  # Every dynamic shared array starts at the same byte, whatever its type.
    for array in program.declared.values():
        name = array.name
        while name in names and array.space != "constant":
            name += "'"
        names.add(name)
        if array.space == "constant":
            memories += global_memories({name: array.values[0]}, "constant")
            continue
        allocation, shape, size = Allocation(), array.shape, array.size
        if array.is_dynamic:
            allocation, shape, size = dynamic, (shared_bytes // array.dtype.itemsize,), shared_bytes
        allocation.cell = gcd(allocation.cell, cell_size(array.dtype))
        pitch = ceil(max(1, size) / COPY_ALIGNMENT) * COPY_ALIGNMENT
        strides = c_strides(shape, array.dtype.itemsize)
        memories.append(Memory(name, array.space, array.dtype, shape, strides, allocation, pitch=pitch))
    for number, memory in enumerate(memories):
        memory.allocation.may_change |= number in program.changed_memories
        memory.allocation.cell = gcd(memory.allocation.cell, program.finest_view)
    return memories


def execute(program: Program, run: Run, grouping: Grouping | None = None) -> bool:
    """Run every block. Return False if the launch was stopped early."""
    for plugin in run.plugins:
        plugin.launch(run.memories)
    with np.errstate(all="ignore"), suppress(StopLaunch):  # A GPU overflows and divides by zero silently.
        for blocks in _batches(program, run):
            batch = Batch(run, blocks)
            batch.notify("start", batch.threads)
            ranks = batch.all_threads if batch.threads.ranks is None else batch.threads.ranks
            try:
                Scheduler(program, batch, grouping(ranks) if grouping else None).run()
            finally:
                batch.notify("finish")
        return True
    return False


def _batches(program: Program, run: Run) -> Iterator[Indices]:
    """Yield the blocks of each batch. Blocks that may wait for each other must be in the same one."""
    threads, blocks = run.grid.block_size, prod(run.grid.blocks)
    block_bytes = sum(memory.pitch * (threads if memory.space == "local" else 1) for memory in run.memories)
    if "grid barrier" in program.features:
        size = blocks
    elif "spin" in program.features:
        size = max(1, min(RESIDENT_THREADS // threads, RESIDENT_BYTES // (block_bytes + 1)))
    else:
        size = max(1, min(BATCH_THREADS // threads, BATCH_BYTES // (block_bytes + 1)))
    order = np.arange(blocks) if run.random is None else run.random.permutation(blocks)
    return (order[first : first + size] for first in range(0, blocks, size))
