"""The interface between gpu.py and the place where kernels run: device memory, and a way to launch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from explainer.backends.choice import RunOptions
from explainer.data.relation import Relations
from explainer.kernels import Array, Kernel

if TYPE_CHECKING:
    from explainer.simulator import Launch


class Machine(ABC):
    """A GPU or the simulator, set up for one join."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.threads = int(options.threads_per_block)
        # Functions that run in place of plain kernels. Each takes the machine, the launch's size and its arguments.
        self.replacements: dict[Kernel, Callable[..., None]] = {}
        self.unused_stages = list(options.user_kernels)  # Those of the user's kernels that have not run yet.
        self.launches: list[Launch] = []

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

    def available_bytes(self) -> int:
        """Return how much memory a wave of blocks may use."""
        return int(self.options.memory_budget)

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        """Run a plain kernel, or its replacement."""
        if kernel in self.replacements:
            self.replacements[kernel](self, blocks, threads, *arguments)
        else:
            self.run(kernel, blocks, threads, *arguments)

    def last(self, array: Array) -> int:
        """Return an array's last number, or 0 if it is empty."""
        return int(self.download(array, len(array) - 1)[0]) if len(array) else 0

    def upload_columns(self, relations: Relations) -> list[Array]:
        """Upload the six columns. A graph's three relations are one object, which is uploaded only once."""
        distinct = {id(relation): relation for relation in relations}
        uploaded = {
            key: (self.upload(table.col0), self.upload(table.col1)) for key, table in distinct.items()
        }
        return [column for relation in relations for column in uploaded[id(relation)]]
