"""What gpu.py needs of a place where kernels run: memory, and a way to launch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import DTypeLike, NDArray

from explainer.data.relation import Relations
from explainer.kernels import Array, Kernel
from explainer.simulator import Launch

Stage: TypeAlias = Callable[..., None]
"""What runs in place of a plain kernel. It takes the machine, the blocks, the threads and the arguments."""


@dataclass
class Machine(ABC):
    """A GPU or the simulator, set up for one join."""

    threads: int = 256
    memory_budget: int = 1 << 30
    stages: Mapping[Kernel, Stage] = field(default_factory=dict)
    counts_without_scratch: bool = False
    """Whether its count_hits takes empty scratch to mean that only the counts are wanted."""
    checks_stages: bool = False
    """Whether the stages are a user's, which may loop for ever or leave an array unwritten."""
    stages_run: set[str] = field(default_factory=set)
    launches: list[Launch] = field(default_factory=list)

    @abstractmethod
    def upload(self, values: NDArray[Any]) -> Array:
        """Return a copy of a host array that kernels can read."""

    @abstractmethod
    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an uninitialised array."""

    @abstractmethod
    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        """Return a host copy of an array from `start` on."""

    @abstractmethod
    def run(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        """Run exactly this kernel."""

    def room(self) -> int:
        """Return the bytes that a wave may take."""
        return self.memory_budget

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        """Run a plain kernel, or the stage that replaces it."""
        if kernel in self.stages:
            self.stages[kernel](self, blocks, threads, *arguments)
        else:
            self.run(kernel, blocks, threads, *arguments)

    def last(self, array: Array) -> int:
        """Return an array's last number, or 0 if it has none."""
        return int(self.download(array, len(array) - 1)[0]) if len(array) else 0

    def upload_columns(self, relations: Relations) -> list[Array]:
        """Return the six columns. A graph's three relations are one object, so it is sent once."""
        distinct = {id(relation): relation for relation in relations}
        sent = {key: (self.upload(each.col0), self.upload(each.col1)) for key, each in distinct.items()}
        return [column for relation in relations for column in sent[id(relation)]]
