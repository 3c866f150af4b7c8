"""Advice about memory: uncoalesced accesses, bank conflicts, repeated loads, and atomics on few addresses."""

from collections.abc import Iterator
from math import prod

from explainer.base.tables import counted
from explainer.simulator.advice.items import Advice
from explainer.simulator.advice.profile import Profile, total, users_line
from explainer.simulator.advice.reruns import AtomicSampler, LoadSampler, PaddingSampler
from explainer.simulator.checks.cost import BANKS, MAX_SHARED_BYTES, SECTOR_BYTES
from explainer.simulator.checks.measurements import Traffic

# A problem is worth a remark only if it is at least this share of the launch's memory traffic.
LARGE_SHARE = 1 / 4
# An access that is merely misaligned fetches one sector more than it needs, which is less than twice as many.
UNCOALESCED_RATIO = 2
# If a thread uses all of a record this short, such as a pixel or a point, the caches merge its accesses.
SHORT_RECORD_ELEMENTS = 4
# The paddings that are tried, in elements. One is enough for most tiles, and the others suit rows shorter than a warp.
PADDINGS = (1, 2, 4)
# A padding is suggested if it removes this share of the conflicts.
GOOD_PADDING = 3 / 4
# If no padding helps, a conflict is worth a remark only if it is at least this many ways.
SEVERE_CONFLICT = 4
# The caches serve a small stencil's few repeated loads as well as a shared tile would.
MANY_RELOADS, MANY_LOADS_PER_THREAD = 8, 16
# They also hold a small table, such as a filter's weights.
SMALL_TABLE_ELEMENTS = 128
# One atomic for each warp or each block is the usual remedy, so it must not get this advice.
LEAST_ATOMICS_PER_THREAD = 1 / 8
MANY_ATOMICS_PER_ADDRESS = 32
# A thread that does this many other accesses for each atomic has already combined its own values.
MOST_ACCESSES_PER_ATOMIC = 16
# A block's own copy of an array saves little unless the block updates each element about this often.
UPDATES_TO_REPAY_A_COPY = 4


def uncoalesced(profile: Profile) -> Iterator[Advice]:
    """Evenly spaced accesses that fetch many more sectors than they need. Scattered ones are rarely a choice."""
    wasteful = [
        part
        for part in profile.traffic("global")
        if part.site.kind != "atomic"
        and part.strided_waste >= (UNCOALESCED_RATIO - 1) * part.fewest_units > 0
        and not _uses_whole_records(profile, part)
    ]
    waste = total(wasteful, "strided_waste")
    if not wasteful or waste < LARGE_SHARE * total(profile.traffic("global"), "units"):
        return
    worst = max(wasteful, key=lambda part: part.strided_waste)
    location, verb = users_line(worst.site.location), "reads" if worst.site.kind == "read" else "writes"
    others = list(dict.fromkeys(part.array for part in wasteful if part.array != worst.array))
    message = (
        f"Line {location.line} {verb} {worst.array} with a stride of {_stride(worst)} between neighbouring threads. "
        f"A GPU accesses global memory in sectors of {SECTOR_BYTES} bytes. This uses {worst.units:,} sectors, "
        f"but the data would fit in {worst.fewest_units:,}. {_how_to_coalesce(worst)}"
    )
    if others:
        message += f" The same goes for {', '.join(others)}."
    yield Advice("uncoalesced", message, location, waste)


def _uses_whole_records(profile: Profile, part: Traffic) -> bool:
    """Return whether the stride is that of a short row or struct, of which the kernel uses every element."""
    elements = abs(part.stride) / part.site.dtype.itemsize
    if elements > SHORT_RECORD_ELEMENTS:
        return False
    arrays = profile.by_array("global", part.site.kind)
    struct = part.array.rpartition(".")[0]
    if struct and sum(name.startswith(f"{struct}.") for name in arrays) < elements:
        return False
    return total(arrays[part.array], "accesses") >= prod(part.shape)


def _stride(part: Traffic) -> str:
    elements, remainder = divmod(abs(part.stride), part.site.dtype.itemsize)
    return f"{abs(part.stride):,} bytes" if remainder or "." in part.array else f"{elements:,} elements"


def _how_to_coalesce(part: Traffic) -> str:
    if len(part.shape) == 1 and "." in part.array:
        return "Keep each field in an array of its own."
    if abs(part.stride) == part.element_spacing:
        return "That array is a view with gaps between its elements. Keep them in a contiguous array of their own."
    is_along_a_row = abs(part.stride) < part.shape[part.contiguous_axis] * part.site.dtype.itemsize
    if len(part.shape) == 1 or is_along_a_row:
        return (
            "Let neighbouring threads use neighbouring elements: add threadIdx.x to the index without multiplying it, "
            "as a grid-stride loop does."
        )
    axis = "first" if part.contiguous_axis == 0 else "last"
    return (
        f"Let threadIdx.x change the {axis} index of {part.array}, or transpose that array. If two arrays "
        "need opposite orders, as in a transpose, pass the data through a tile in shared memory."
    )


def bank_conflicts(profile: Profile) -> Iterator[Advice]:
    """Evenly spaced accesses to a shared array that fall in few banks."""
    for array, parts in profile.by_array("shared").items():
        waste = total(parts, "strided_waste")
        if not waste or waste < LARGE_SHARE * total(profile.traffic(), "requests"):
            continue
        worst = max(parts, key=lambda part: part.strided_waste)
        location, ways = users_line(worst.site.location), worst.worst_waste + 1
        padding = _measured_padding(profile, worst)
        if padding or ways >= SEVERE_CONFLICT:
            remedy = padding or "Let neighbouring threads use neighbouring elements."
            article = "an" if ways in (8, 11, 18) else "a"
            message = (
                f"Line {location.line} has {article} {ways}-way bank conflict in the shared array {array}: "
                f"up to {ways} threads of a warp use different addresses in one of the {BANKS} banks, "
                f"and must take turns. {remedy}"
            )
            yield Advice("bank-conflicts", message, location, waste)


def _measured_padding(profile: Profile, part: Traffic) -> str:
    """Return a sentence about the padding that removes most conflicts, or an empty string if none does."""
    is_flat = len(part.shape) == 1
    row_length = max(BANKS, abs(part.stride) // part.site.dtype.itemsize) if is_flat else part.shape[-1]
    sampler = PaddingSampler(part.array, row_length, PADDINGS[:1] if is_flat else PADDINGS)
    if not sampler.run(profile.recording):
        return ""
    padding = min(sampler.conflicts, key=sampler.conflicts.__getitem__)
    before, after = sampler.conflicts[0], sampler.conflicts[padding]
    if after >= (1 - GOOD_PADDING) * before:
        return ""
    if is_flat:
        change = (
            "Let neighbouring threads use neighbouring elements, or pad the array: keep element i at "
            f"i + i // {row_length}, and give {part.array} {part.shape[0] + part.shape[0] // row_length:,} elements."
        )
    else:
        change = f"Pad each row: give {part.array} the shape {(*part.shape[:-1], row_length + padding)}."
    sample = "" if sampler.blocks == profile.blocks else f" of {sampler.blocks:,} blocks"
    return f"{change} In a rerun{sample} with that padding, its bank conflicts fell from {before:,} to {after:,}."


def reloads(profile: Profile) -> Iterator[Advice]:
    """A block that loads the same global elements many times."""
    found = []
    for array, parts in profile.by_array("global", "read").items():
        is_busy = total(parts, "accesses") >= MANY_LOADS_PER_THREAD * profile.threads
        if is_busy and (sampler := LoadSampler(array)).run(profile.recording):
            reuse = sampler.reuse()
            if reuse.loads >= MANY_RELOADS * reuse.elements and reuse.elements >= SMALL_TABLE_ELEMENTS:
                found.append((parts, reuse))
    sectors = sum(total(parts, "units") for parts, _ in found)
    if not found or sectors < LARGE_SHARE * total(profile.traffic("global"), "units"):
        return
    parts, reuse = max(found, key=lambda pair: pair[1].loads / pair[1].elements)
    location, array = users_line(max(parts, key=lambda part: part.accesses).site.location), parts[0].array
    if reuse.loads >= MANY_RELOADS * reuse.first_loads_by_a_thread:
        remedy = "Each thread loads its own elements again and again, so keep them in variables."
    else:
        remedy = "Let the block copy a tile into a shared array, wait at a barrier, and then read the tile."
    message = (
        f"Line {location.line} loads the same elements of {array} from global memory many times. One block made "
        f"{reuse.loads:,} loads of only {reuse.elements:,} elements, so it loaded each "
        f"{reuse.loads / reuse.elements:.0f} times. {remedy}"
    )
    if others := [other[0].array for other, _ in found if other is not parts]:
        message += f" It also reloads {', '.join(others)}."
    yield Advice("reloads", message, location, sectors / 2)  # The caches serve many of them.


def atomic_contention(profile: Profile) -> Iterator[Advice]:
    """Many atomics on few global addresses, in a kernel that does not yet combine its updates in shared memory."""
    if profile.traffic("shared", "atomic"):
        return
    for array, parts in profile.by_array("global", "atomic").items():
        atomics = total(parts, "accesses")
        is_frequent = atomics >= LEAST_ATOMICS_PER_THREAD * profile.threads
        is_large_part = MOST_ACCESSES_PER_ATOMIC * atomics >= total(profile.traffic("global"), "accesses")
        if not (is_frequent and is_large_part and (sampler := AtomicSampler(array)).run(profile.recording)):
            continue
        addresses = len(sampler.addresses)
        worst = max(parts, key=lambda part: part.accesses)
        remedy = _how_to_combine(worst, sampler)
        if remedy and sampler.accesses >= MANY_ATOMICS_PER_ADDRESS * addresses:
            location = users_line(worst.site.location)
            sample = "" if sampler.blocks == profile.blocks else f" in the first {sampler.blocks:,} blocks"
            message = (
                f"Line {location.line} makes {sampler.accesses:,} atomic updates{sample} to only "
                f"{counted(addresses, 'element')} of {array}, and the updates of one element happen one after another. "
                + remedy
            )
            yield Advice("atomic-contention", message, location, atomics)


def _how_to_combine(part: Traffic, sampler: AtomicSampler) -> str:
    """Return the remedy, or an empty string if shared memory offers none."""
    if part.site.is_used and part.site.operation == "add":
        return "Count in a shared array first, and let one thread reserve room for the whole block with one atomic."
    if len(sampler.addresses_of_one_block) == 1:
        return "Combine each block's values in shared memory, and let one thread of the block do the atomic."
    if prod(part.shape) * part.site.dtype.itemsize > MAX_SHARED_BYTES:
        return ""
    remedy = (
        f"Give each block its own copy of {part.array} in shared memory, and merge that into {part.array} at the end, "
        "with one atomic for each element."
    )
    if sampler.accesses < UPDATES_TO_REPAY_A_COPY * sampler.blocks * prod(part.shape):
        remedy += " Use fewer blocks and a grid-stride loop, so that each copy collects many updates."
    return remedy
