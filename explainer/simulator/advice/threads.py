"""Advice about idle hardware: blocks that are too small, too few blocks, and warps whose lanes mostly wait."""

from collections.abc import Iterator
from math import prod

from explainer.base.tables import counted
from explainer.simulator.advice.items import Advice
from explainer.simulator.advice.profile import Profile, total, users_line
from explainer.simulator.frontend.ir import WARP_SIZE

# A block of 48 threads fills three quarters of its two warps, which is tolerable. One of 40 or of 16 is not.
LEAST_WARP_FILL = 2 / 3
# Even a small GPU has more multiprocessors than this.
FEW_BLOCKS = 8
# A job is large if it could give an element to each of this many threads, and so fill a GPU.
LARGE_JOB_ELEMENTS = 32_768
# A grid-stride loop with fewer elements for each thread than this is normal.
MANY_ELEMENTS_PER_THREAD = 16
# A job with little data, such as a Monte Carlo simulation, is large if each thread does this many operations.
MANY_OPERATIONS_PER_THREAD = 10_000
# A two-way branch leaves half the lanes active, and is often unavoidable. A quarter or less is few.
FEW_LANES_SHARE = 1 / 4
# The last five rounds of a reduction, and an `if t == 0` after them, run in one warp of each block.
HARMLESS_RUNS_PER_BLOCK = 6


def block_size(profile: Profile) -> Iterator[Advice]:
    """Blocks that leave much of their warps empty."""
    fill = profile.lanes_per_warp / WARP_SIZE
    if fill < LEAST_WARP_FILL and profile.blocks > 1:
        message = (
            f"Line {profile.location.line} launches blocks of {counted(profile.grid.block_size, 'thread')}. "
            f"A GPU runs a block in warps of {WARP_SIZE} threads, so {1 - fill:.0%} of the lanes of these warps are "
            f"empty. Use a multiple of {WARP_SIZE} threads per block, such as 128 or 256, and fewer blocks."
        )
        yield Advice("block-size", message, profile.location, profile.warp_operations * (1 - fill))


def grid_size(profile: Profile) -> Iterator[Advice]:
    """Very few blocks that do a large job."""
    if profile.blocks > FEW_BLOCKS:
        return
    arrays = profile.by_array("global").values()
    elements = max((min(total(parts, "accesses"), prod(parts[0].shape)) for parts in arrays), default=0)
    operations_per_thread = profile.thread_operations // profile.threads
    if elements >= max(LARGE_JOB_ELEMENTS, MANY_ELEMENTS_PER_THREAD * profile.threads):
        job = f"{elements:,} elements"
    elif operations_per_thread >= MANY_OPERATIONS_PER_THREAD:
        job = f"a job of about {operations_per_thread:,} operations for each thread"
    else:
        return
    message = (
        f"Line {profile.location.line} launches only {counted(profile.blocks, 'block')} of "
        f"{counted(profile.grid.block_size, 'thread')} for {job}. "
        "A block runs on one multiprocessor, and a GPU has tens of those, so most of the GPU is idle. "
        "Launch hundreds of blocks of 128 or 256 threads, and let each thread find its share with cuda.grid()."
    )
    yield Advice(
        "grid-size", message, profile.location, profile.warp_operations * FEW_BLOCKS / profile.blocks
    )


def divergence(profile: Profile) -> Iterator[Advice]:
    """Most of the work is done with few lanes active."""
    few_lanes = FEW_LANES_SHARE * profile.lanes_per_warp
    sparse = [
        runs
        for runs in profile.basic_blocks
        if runs.threads <= few_lanes * runs.warps and runs.warps > HARMLESS_RUNS_PER_BLOCK * profile.blocks
    ]
    operations = sum(runs.warps * runs.operations for runs in sparse)
    if 2 * operations <= profile.warp_operations:
        return
    worst = max(sparse, key=lambda runs: runs.warps * runs.operations)
    lines = [mark.detail for mark in worst.block.instructions if mark.operation == "line"]
    location = users_line(lines[-1] if lines else worst.block.location or profile.location)
    if worst.threads == worst.warps:
        remedy = "Share that thread's work among the others, as a tree reduction does for a sum."
    else:
        remedy = (
            "Let the busy threads be neighbours, as with `if t < n` in place of `if t % n == 0`, "
            "or let the threads of a warp share each long task."
        )
    message = (
        f"Line {location.line} runs with only {worst.threads / worst.warps:.2g} of a warp's {WARP_SIZE} threads "
        f"active, on average, and such lines are {operations / profile.warp_operations:.0%} of the kernel's work. "
        f"A warp takes as long for one thread as for all of them. {remedy}"
    )
    yield Advice("divergence", message, location, operations * (1 - worst.threads / worst.warps / WARP_SIZE))
