"""Advice about arithmetic that is in float64 by accident. `frontend/float64.py` finds the causes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from explainer.base.locations import Location
from explainer.simulator.advice.items import Advice
from explainer.simulator.advice.profile import Profile

# A few operations do not matter, such as the one division with which a block turns its sum into a mean.
LEAST_OPERATIONS_PER_THREAD = 1 / 4
# Consumer GPUs have 32 or 64 float32 units for each float64 one, and others have 2. This is only for the order.
OPERATIONS_PER_FLOAT64 = 16
MOST_CAUSES = 4


def float64(profile: Profile) -> Iterator[Advice]:
    """Arithmetic in float64, in a kernel whose data is float32."""
    types = {part.site.dtype.name for part in profile.traffic()}
    if not types & {"float32", "complex64"} or types & {"float64", "complex128"}:
        return
    # If the user's code asks for float64 anywhere, then what it passes to a device function may be that.
    names_float64 = any("float64" in code.co_names for code in profile.measurements.program.sources)
    operations: Counter[Location] = Counter()
    causes: dict[Any, None] = {}
    warp_operations = 0
    for runs in sorted(profile.basic_blocks, key=lambda runs: -runs.threads):
        for operation in (mark.detail for mark in runs.block.instructions if mark.operation == "float64"):
            found = operation.accidental_causes()
            if found and not (names_float64 and any(cause.is_from_a_caller for cause in found)):
                operations[operation.location._replace(caller=None)] += runs.threads
                warp_operations += runs.warps
                causes |= dict.fromkeys(found)
    if operations.total() < LEAST_OPERATIONS_PER_THREAD * profile.threads:
        return
    [(location, _)] = operations.most_common(1)
    shown = list(causes)[:MOST_CAUSES]
    reasons = [
        cause.what if cause.line == location.line else f"{cause.what} on line {cause.line}" for cause in shown
    ]
    message = (
        f"Line {location.line} computes in float64 although the data is float32, because of {_listed(reasons)}. "
        f"The launch does {operations.total():,} such operations, and most consumer GPUs are many times slower in "
        f"float64. Write {_listed([cause.remedy for cause in shown])}."
    )
    if len(causes) > len(shown):
        message += " There are more causes, so ask for advice again after that."
    yield Advice("float64", message, location, OPERATIONS_PER_FLOAT64 * warp_operations)


def _listed(phrases: list[str]) -> str:
    *others, last = dict.fromkeys(phrases)
    return f"{', '.join(others)} and {last}" if others else last
