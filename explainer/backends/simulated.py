"""The simulator as a machine."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer import simulator
from explainer.backends.machine import Machine
from explainer.kernels import Array, Kernel


@dataclass
class Simulator(Machine):
    """It keeps each launch's report, and raises on a finding."""

    seed: int | None = None
    traced: Counter[Kernel] = field(default_factory=Counter)
    """The events kept of each kernel. Its launches share one limit, so a long run's memory is bounded too."""
    step_limit: int = 2**40
    """The work of the whole plan is bounded, so a block of our own kernels needs no limit."""

    def upload(self, values: NDArray[Any]) -> Array:
        return values

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return simulator.device_array(shape, dtype)

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        return np.array((array.values if isinstance(array, simulator.Buffer) else array)[start:])

    def run(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        launch = simulator.simulate(
            kernel,
            blocks,
            threads,
            *arguments,
            seed=self.seed,
            trace_limit=simulator.TRACE_LIMIT - self.traced[kernel],
            step_limit=self.step_limit,
        )
        self.traced[kernel] += len(launch.trace)
        self.launches.append(launch)
        launch.raise_if_failed()
