"""One launch: check its shape, run its blocks, and report."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from numbers import Integral
from types import FrameType
from typing import Any

from explainer.base.report import InputError, Report, unknown_name, whole_number
from explainer.simulator.cost import Cost
from explainer.simulator.findings import KINDS, Findings, Hazard
from explainer.simulator.memory import Recorder
from explainer.simulator.trace import Trace

TRACE_LIMIT = 200_000
STEP_LIMIT = 2_000_000
MAX_SIMULATED_THREADS = 1 << 22
MAX_BLOCK_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65_535, 65_535)


@dataclass(frozen=True, repr=False)
class Launch(Report):
    """The report of one simulated launch, with everything that it did and what that would cost."""

    kernel: str = ""
    trace: Trace = field(default_factory=lambda: Trace(0), compare=False)
    cost: Cost = field(default_factory=Cost, compare=False)


def simulate(
    kernel: Any,
    blocks: int | tuple[int, ...],
    threads: int | tuple[int, ...],
    *args: Any,
    shared_bytes: int = 0,
    seed: int | None = None,
    ignore: str | Iterable[str] = (),
    step_limit: int = STEP_LIMIT,
    trace_limit: int = TRACE_LIMIT,
) -> Launch:
    """Return the report of running `kernel[blocks, threads](*args)`. Arrays change in place.

    `shared_bytes` sizes dynamic shared memory, `seed` shuffles the order of blocks and threads, and `ignore`
    waives kinds of finding. `step_limit` bounds the loop iterations of a block, all its threads together.

    >>> import numpy as np
    >>> from numba import cuda
    >>> def count(total):
    ...     total[0] += 1
    >>> [finding.kind for finding in simulate(count, 1, 4, np.zeros(1, np.int64)).findings]
    ['race']
    """
    # These need greenlet and bytecode, which the GPU path does without.
    from explainer.simulator.allocations import MAX_SHARED_BYTES, Allocator
    from explainer.simulator.intrinsics import Cuda
    from explainer.simulator.loops import StepCounter
    from explainer.simulator.rebuild import Rebuilder, python_function
    from explainer.simulator.scheduler import Scheduler, Stop

    function = python_function(kernel)
    if function is None:
        raise InputError(f"kernel must be a function, with or without @cuda.jit, not {type(kernel).__name__}")
    grid, block = _dimensions("blocks", blocks), _dimensions("threads", threads)
    arguments = _named(function, args)
    waived = _waived(ignore)
    shared_bytes = whole_number("shared_bytes", shared_bytes, low=0)
    title = f"{function.__name__}[{blocks}, {threads}] on the simulator"

    fault = _launch_fault(grid, block)
    if shared_bytes > MAX_SHARED_BYTES:
        fault = f"{shared_bytes:,} bytes of shared memory is over the limit of {MAX_SHARED_BYTES:,}"
    if fault:
        return Launch(
            title, (Hazard("invalid-launch", fault),), (), ("the kernel did not run",), function.__name__
        )
    if (count := prod(grid) * prod(block)) > MAX_SIMULATED_THREADS:
        raise InputError(
            f"{count:,} threads are too many to simulate; the limit is {MAX_SIMULATED_THREADS:,}"
        )

    recorder = Recorder(Findings(waived), Trace(whole_number("trace_limit", trace_limit, low=0)))
    scheduler = Scheduler(recorder, grid, block, None if seed is None else whole_number("seed", seed, low=0))
    allocator = Allocator(scheduler, shared_bytes)

    def exceeded(frame: FrameType) -> None:
        detail = f"its block has looped {step_limit:,} times. If this loop does end, raise step_limit="
        recorder.findings.add("step-limit", scheduler.here(frame), detail)
        raise Stop

    counter = StepCounter(whole_number("step_limit", step_limit, low=0), exceeded)
    rebuilder = Rebuilder(counter, Cuda(scheduler, allocator), allocator)
    scheduler.kernel_files = rebuilder.files
    rebuilt, values = rebuilder.function(function), allocator.arguments(arguments)
    not_checked = [f"{kind} (ignored)" for kind in waived]
    try:
        for number in scheduler.block_order():
            counter.left = counter.limit
            allocator.new_block()
            scheduler.run_block(number, rebuilt, values)
    except Stop:
        not_checked.append("the rest of the launch, which was stopped")
    checked = tuple(kind for kind in KINDS if kind not in waived)
    findings = recorder.findings.hazards()
    return Launch(
        title, findings, checked, tuple(not_checked), function.__name__, recorder.trace, recorder.cost
    )


def _dimensions(name: str, value: Any) -> tuple[int, ...]:
    parts = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(parts) <= 3 or not all(isinstance(part, Integral) for part in parts):
        raise InputError(f"{name} must be a whole number, or a tuple of up to three, not {value!r}")
    return tuple(map(int, parts))


def _named(function: Any, args: tuple[Any, ...]) -> dict[str, Any]:
    try:
        bound = inspect.signature(function).bind(*args)
    except TypeError as error:
        raise InputError(f"{function.__name__} cannot take these {len(args)} arguments: {error}") from None
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return {names[i] if i < len(names) else f"argument {i}": value for i, value in enumerate(bound.args)}


def _waived(ignore: str | Iterable[str]) -> list[str]:
    kinds = [ignore] if isinstance(ignore, str) else sorted(ignore)
    for kind in kinds:
        if kind not in KINDS:
            raise unknown_name("kind of finding", kind, KINDS)
    return kinds


def _launch_fault(grid: tuple[int, ...], block: tuple[int, ...]) -> str | None:
    if min(grid) < 1 or min(block) < 1:
        return "a launch needs at least one block and one thread; skip it when there is no work"
    if prod(block) > MAX_BLOCK_THREADS:
        return f"a block of {prod(block):,} threads is over the limit of {MAX_BLOCK_THREADS}"
    for what, shape, limits in (("block", block, MAX_BLOCK), ("grid", grid, MAX_GRID)):
        for axis, length, limit in zip("xyz", shape, limits, strict=False):
            if length > limit:
                return f"a {what} of {length:,} along {axis} is over the limit of {limit:,}"
    return None
