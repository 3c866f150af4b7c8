"""What a GPU has room for, and what it refuses to launch."""

from math import prod
from numbers import Integral
from typing import Any, NamedTuple

from explainer.base.report import InputError
from explainer.simulator.checks.cost import MAX_SHARED_BYTES
from explainer.simulator.engine.events import Grid
from explainer.simulator.engine.execute import RESIDENT_THREADS
from explainer.simulator.frontend.ir import WARP_SIZE, Program

MAX_SIMULATED_THREADS = 1 << 26
MAX_BLOCK_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_BYTES = {"shared": MAX_SHARED_BYTES, "local": 512 * 1024, "constant": 64 * 1024}
# A multiprocessor of the largest GPUs.
RESIDENT_BLOCKS, RESIDENT_WARPS, RESIDENT_SHARED_BYTES = 32, 64, 228 * 1024


class Configuration(NamedTuple):
    """What stands between a launch's square brackets."""

    blocks: Any
    threads: Any
    shared_bytes: int = 0

    def grid(self) -> Grid:
        """Return the grid, or raise InputError if its sizes are not whole numbers."""
        return Grid(_dimensions("blocks", self.blocks), _dimensions("threads", self.threads))


def cooperative_blocks(program: Program | None, threads: int, dynamic_bytes: int) -> int:
    """Return the most blocks that can run at once, as `grid.sync()` needs them to."""
    shared = _bytes(program, "shared", dynamic_bytes) if program else dynamic_bytes
    per_multiprocessor = min(
        RESIDENT_BLOCKS, RESIDENT_WARPS // -(-threads // WARP_SIZE), RESIDENT_SHARED_BYTES // max(shared, 1)
    )
    return per_multiprocessor * (RESIDENT_THREADS // (RESIDENT_WARPS * WARP_SIZE))


def why_invalid(program: Program, shape: Configuration, launch_bounds: Any) -> str | None:
    """Return why a GPU would refuse a launch, if it would. Raise InputError if only the simulator must."""
    grid = shape.grid()
    blocks, threads = prod(grid.blocks), grid.block_size
    if min(*grid.blocks, *grid.threads) < 1:
        return "a launch needs at least one block and one thread; skip it when there is no work"
    if threads > MAX_BLOCK_THREADS:
        return f"a block of {threads:,} threads is over the limit of {MAX_BLOCK_THREADS:,}"
    if launch_bounds and threads > (
        bound := launch_bounds[0] if isinstance(launch_bounds, tuple) else launch_bounds
    ):
        return f"a block of {threads:,} threads is over the kernel's launch_bounds of {bound:,}"
    for what, lengths, limits in (("block", grid.threads, MAX_BLOCK), ("grid", grid.blocks, MAX_GRID)):
        for axis, length, limit in zip("xyz", lengths, limits, strict=False):
            if length > limit:
                return f"a {what} of {length:,} along {axis} is over the limit of {limit:,}"
    for space, limit in MAX_BYTES.items():
        if (size := _bytes(program, space, shape.shared_bytes if space == "shared" else 0)) > limit:
            advice = "; pass a large table as an argument" if space == "constant" else ""
            return (
                f"{size:,} bytes of {space} memory, with any padding, is over the limit of {limit:,}{advice}"
            )
    if "grid barrier" in program.features and blocks > (
        most := cooperative_blocks(program, threads, shape.shared_bytes)
    ):
        return (
            f"grid.sync() needs all {blocks:,} blocks running at once, and at most {most:,} of this size fit"
        )
    if blocks * threads > MAX_SIMULATED_THREADS or blocks << grid.shift > 2**31:
        raise InputError(
            f"{blocks * threads:,} threads are too many to simulate; the limit is {MAX_SIMULATED_THREADS:,}"
        )
    return None


def _bytes(program: Program, space: str, dynamic: int) -> int:
    """Each array starts at a multiple of its alignment. The compiler drops a constant one that is never read."""
    end = 0
    for number, array in program.declared.items():
        if (
            array.space == space
            and not array.is_dynamic
            and (space != "constant" or number in program.read_memories)
        ):
            end += -end % array.alignment + array.size
    return end + dynamic


def _dimensions(name: str, value: Any) -> tuple[int, ...]:
    parts = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(parts) <= 3 or not all(isinstance(part, Integral) for part in parts):
        raise InputError(f"{name} must be a whole number, or a tuple of up to three, not {value!r}")
    return tuple(map(int, parts))
