"""Run a whole grid, a batch of blocks at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.buffers import Buffer
from explainer.simulator.engine.batch import Batch, Run
from explainer.simulator.engine.events import Indices, StopLaunch
from explainer.simulator.engine.memory import Allocation, Memory, cell_of, global_memories
from explainer.simulator.engine.scheduler import Scheduler
from explainer.simulator.engine.steps import steps_of
from explainer.simulator.frontend.ir import Program, c_strides

# Enough to hide Python's cost, and few enough that a batch's registers stay in the processor's cache.
THREADS_AT_ONCE = 1 << 14
# About what the largest GPU holds at once. Threads can wait only for others that have started.
RESIDENT_THREADS = 1 << 18
PRIVATE_BYTES_AT_ONCE = 1 << 25

Grouping = Callable[[Indices], Indices]
"""From the order of a batch's threads to each one's cohort. Those of one cohort run in lockstep."""


def lay_out(program: Program, arrays: Mapping[str, NDArray[Any] | Buffer], shared_bytes: int) -> list[Memory]:
    """Return a launch's memories. Shared and local ones get their bytes batch by batch."""
    memories = global_memories(arrays)
    names, dynamic = set(arrays), Allocation(np.empty(0, np.uint8))
    for array in program.declared.values():
        name = array.name
        while name in names and array.space != "constant":
            name += "'"
        names.add(name)
        if array.space == "constant":
            memories += global_memories({name: array.values[0]}, "constant")
            continue
        # Every dynamic array starts at the same byte, whatever its type.
        shape = (shared_bytes // array.dtype.itemsize,) if array.is_dynamic else array.shape
        allocation = dynamic if array.is_dynamic else Allocation(np.empty(0, np.uint8))
        allocation.cell = gcd(allocation.cell, cell_of(array.dtype))
        pitch = -(-max(1, shared_bytes if array.is_dynamic else array.size) // 16) * 16
        strides = c_strides(shape, array.dtype.itemsize)
        memories.append(Memory(name, array.space, array.dtype, shape, strides, allocation, pitch=pitch))
    for number, memory in enumerate(memories):
        memory.allocation.may_change |= number in program.changed_memories
        memory.allocation.cell = gcd(memory.allocation.cell, program.finest_view)
    return memories


def execute(program: Program, run: Run, cohorts: Grouping | None = None) -> bool:
    """Run every block, and return whether all came to their end."""
    for plugin in run.plugins:
        plugin.launch(run.memories)
    # A GPU makes infinities and wraps without a word.
    with np.errstate(all="ignore"), suppress(StopLaunch):
        for blocks in _batches(program, run):
            batch = Batch(run, blocks)
            batch.announce("start", batch.threads)
            steps = steps_of(program, any(plugin.wants_marks for plugin in run.plugins))
            order = batch.everyone if batch.threads.ranks is None else batch.threads.ranks
            try:
                Scheduler(program, steps, batch, cohorts(order) if cohorts else None).run()
            finally:
                batch.announce("finish")
        return True
    return False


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
