"""Advice about copies between the host and the GPU that a program does not need."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from explainer.base.locations import Location
from explainer.simulator.advice.items import Advice

# The copy of a smaller array takes about as long as a launch does, so it is not followed.
LEAST_BYTES = 16 << 10
# Copying an input back once is worth a remark from this size.
LARGE_INPUT_BYTES = 64 << 10
# A warm-up launch and then a real one make two copies, which is no pattern yet.
LEAST_COPIES = 3
# Copying this many bytes over the bus takes very roughly as long as one access by a warp. This is only for the order.
BYTES_PER_OPERATION = 2


class Transfer(NamedTuple):
    """An argument that was copied from a host array for one launch, by numba or by a `cuda.to_device` at `location`."""

    name: str
    location: Location
    host_address: int
    size: int
    checksum: int
    is_copied_back: bool
    new_checksum: int | None = None
    """That of the GPU's copy after the launch, or None if the kernel did not write to it."""


def inputs_copied_back(transfers: Iterable[Transfer]) -> Iterator[Advice]:
    """Yield advice if one launch copies large arrays back that its kernel did not change."""
    inputs = [copy for copy in transfers if copy.is_copied_back and copy.new_checksum is None]
    if (size := sum(copy.size for copy in inputs)) >= LARGE_INPUT_BYTES:
        location = inputs[0].location
        message = (
            f"Line {location.line} passes NumPy arrays to the kernel, so numba copies each one to the GPU and back. "
            f"That brings back {size:,} bytes of {_names(inputs)}, which the kernel did not change. "
            "Copy each input with cuda.to_device(), and pass the device array."
        )
        yield Advice("transfers", message, location, size / BYTES_PER_OPERATION)


class RepeatedCopies:
    """Counts the copies of host arrays whose contents the GPU had already received or computed."""

    def __init__(self) -> None:
        self._checksums: dict[tuple[int, int], int | None] = {}
        self._results: set[tuple[int, int]] = set()  # The size and checksum of what kernels have computed.
        self._repeats: dict[Location, Counter[str]] = defaultdict(Counter)
        self._bytes: Counter[Location] = Counter()

    def add(self, transfers: Iterable[Transfer]) -> None:
        """Count the transfers of one launch."""
        latest: dict[tuple[int, int], int | None] = {}
        results = set()
        for copy in transfers:
            key = copy.host_address, copy.size
            if self._checksums.get(key) == copy.checksum or (copy.size, copy.checksum) in self._results:
                self._repeats[copy.location][copy.name] += 1
                self._bytes[copy.location] += copy.size
            if copy.new_checksum is None:
                latest[key] = copy.checksum
            else:  # If the host did not get the kernel's changes, the next copy is needed to undo them.
                latest[key] = copy.new_checksum if copy.is_copied_back else None
                if copy.new_checksum != copy.checksum:  # It may come back in a new array from copy_to_host().
                    results.add((copy.size, copy.new_checksum))
        self._checksums |= latest
        self._results |= results

    def advice(self) -> Iterator[Advice]:
        """Yield advice for each line that repeats a copy."""
        for location, repeats in self._repeats.items():
            copies = max(repeats.values()) + 1
            if copies >= LEAST_COPIES and self._bytes[location] >= LARGE_INPUT_BYTES:
                message = (
                    f"Line {location.line} copies {' and '.join(repeats)} to the GPU for each of {copies:,} launches. "
                    f"That sends {self._bytes[location]:,} bytes that the GPU had already received or computed. "
                    "Copy each array once with cuda.to_device() before the loop, pass the device arrays to every "
                    "launch, and call .copy_to_host() only when the host needs a result."
                )
                yield Advice("transfers", message, location, self._bytes[location] / BYTES_PER_OPERATION)


def _names(transfers: Iterable[Transfer]) -> str:
    return " and ".join(copy.name for copy in transfers)
