"""Run any numba.cuda kernel without a GPU, as numba would compile it, and check every access that it makes.

README.md in this folder follows one kernel through the code. Most of that code needs numba, so it is imported only
when it is first used.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import whole_number
from explainer.base.simulator_options import STEP_LIMIT
from explainer.simulator.advice.items import Advice, AdviceList
from explainer.simulator.advice.profile import users_line
from explainer.simulator.buffers import Buffer, device_array
from explainer.simulator.checks.cost import BANKS, SECTOR_BYTES, WORD_BYTES, ArrayCost, Cost
from explainer.simulator.checks.lines import Lines
from explainer.simulator.checks.trace import Event, Request, Trace
from explainer.simulator.diffs import Fix
from explainer.simulator.engine.events import Index
from explainer.simulator.findings import SourceFinding
from explainer.simulator.frontend.ir import WARP_SIZE
from explainer.simulator.host.report import HostReport, Launch, Summary, append_report
from explainer.simulator.labels import VERBS
from explainer.simulator.settings import TRACE_LIMIT, Settings

__all__ = [
    "BANKS",
    "SECTOR_BYTES",
    "TRACE_LIMIT",
    "VERBS",
    "WARP_SIZE",
    "WORD_BYTES",
    "Advice",
    "AdviceList",
    "ArrayCost",
    "Buffer",
    "Cost",
    "Event",
    "Fix",
    "Index",
    "Launch",
    "Lines",
    "Request",
    "Settings",
    "SourceFinding",
    "Summary",
    "Trace",
    "announce",
    "device_array",
    "enabled",
    "last_launch",
    "simulate",
    "users_line",
    "watched",
]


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
    suppresses kinds of finding. `step_limit` bounds a loop that shows no sign of ending.

    >>> import numpy as np
    >>> def count(total):
    ...     total[0] += 1
    >>> [finding.kind for finding in simulate(count, 1, 4, np.zeros(1, np.int64)).findings]
    ['race']
    """
    require_cuda_target()
    from explainer.simulator.host.launch import simulate_launch
    from explainer.simulator.host.resources import Configuration

    configuration = Configuration(blocks, threads, whole_number("shared_bytes", shared_bytes, low=0))
    return simulate_launch(kernel, configuration, args, Settings.of(ignore, seed, step_limit, trace_limit))


@contextmanager
def enabled(
    ignore: str | Iterable[str] = (), seed: int | None = None, step_limit: int = STEP_LIMIT
) -> Iterator[list[Launch]]:
    """Simulate numba.cuda, and give a list that receives each launch's report. The latest 16 keep their traces.

    >>> import numpy as np
    >>> from numba import cuda
    >>> @cuda.jit
    ... def double(values):
    ...     values[cuda.grid(1)] *= 2
    >>> with enabled() as launches:
    ...     values = cuda.to_device(np.arange(3))
    ...     double[1, 4](values)
    >>> values.copy_to_host(), launches[0].findings[0].kind
    (array([0, 2, 4]), 'out-of-bounds')
    """
    require_cuda_target()
    from explainer.simulator.host.runtime import Runtime
    from explainer.simulator.host.switch import switched_on

    launches: list[Launch] = []
    settings = Settings.of(ignore, seed, step_limit)
    try:
        with switched_on(Runtime(settings, lambda launch, _: append_report(launches, launch))):
            yield launches
    finally:
        # If nothing was launched, notes about the host alone do not count as a launch.
        if launches and isinstance(launches[0], HostReport) and launches[0].ok:
            launches.clear()


@contextmanager
def watched(step_limit: int = STEP_LIMIT) -> Iterator[Summary]:
    """Switch on the simulated runtime, and give a summary of every launch, including those made by `simulate`."""
    require_cuda_target()
    from explainer.simulator.host.runtime import Runtime
    from explainer.simulator.host.switch import switched_on

    summary = Summary()

    def handle(launch: Launch, _error: BaseException | None) -> None:
        summary.add(launch)

    with switched_on(Runtime(Settings.of(step_limit=step_limit), handle, watches_others=True)):
        yield summary


def announce(launch: Launch) -> None:
    """Give a launch to whatever is watching, as if it had just run. `%explore` then opens it."""
    from explainer.simulator.host import runtime

    runtime.report_to_watchers(launch)


def last_launch() -> Launch:
    """Return the report of the simulated runtime's latest launch, for `viz.explore_kernel` and `viz.plot_sectors`."""
    require_cuda_target()
    from explainer.simulator.host import runtime

    return runtime.last_launch()
