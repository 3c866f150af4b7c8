"""What a student should do next about a kernel, chosen by the cause of its findings."""

import dis
import re
from itertools import pairwise
from typing import Any

from explainer.base.report import Finding
from explainer.simulator import Launch, SourceFinding

BY_KIND = {
    "wrong-answer": "work this case through by hand, and compare",
    "error": "mend that line, using only what the lesson has shown",
    "out-of-bounds": "work out this thread's index by hand: either it is wrong, or the thread should skip the line",
    "uninitialized-read": "give it a value first, with a barrier after that if another thread reads it",
    "over-budget": "share the work among the threads, and do any search, or any sum over a block, by halves",
}
NEVER_WRITTEN = (
    "work out which thread should store that element. Does a guard shut it out, or is its index another?"
)


def advice(finding: Finding, launch: Launch | None) -> str:
    """Return the next step after a finding, or nothing. A barrier that goes wrong causes races, so it comes first."""
    found = {each.kind: each for each in reversed(launch.findings if launch is not None else ())}
    if isinstance(barrier := found.get("divergent-barrier"), SourceFinding) and launch is not None:
        return _about_a_barrier(barrier, launch)
    race = found.get("race") or found.get("same-value-race")
    if isinstance(race, SourceFinding) and launch is not None and finding.kind != "out-of-bounds":
        return _about_a_race(race, launch)
    return NEVER_WRITTEN if "was never written" in finding.message else BY_KIND.get(finding.kind, "")


def uncalled_barrier(kernel: Any) -> str:
    """Return what to say of a `cuda.syncthreads` with no brackets, if there is one."""
    code = getattr(getattr(kernel, "py_func", kernel), "__code__", None)
    for step, following in pairwise(dis.get_instructions(code) if code else ()):
        if step.argval == "syncthreads" and following.opname == "POP_TOP" and step.positions:
            return (
                f"cuda.syncthreads on line {step.positions.lineno} does nothing without its brackets: add ()"
            )
    return ""


def divides_without_rounding(function: Any) -> bool:
    """Return whether a function uses `/`, and neither ceil nor floor. Only then is `/` to blame for a float."""
    code = getattr(function, "__code__", None)
    used = {step.argrepr for step in dis.get_instructions(code)} if code else set()
    return bool(code and used & {"/", "/="} and not {"ceil", "floor"} & set(code.co_names))


def _about_a_barrier(barrier: SourceFinding, launch: Launch) -> str:
    own, *called = barrier.stack
    what = (
        f"{called[0].function} has barriers in it, so every thread of the block must call it"
        if called
        else ("every thread of the block must reach a barrier")
    )
    earlier = (
        row for row in launch.lines if row.function == own.function and row.runs and row.line < own.line
    )
    if line := next(
        (row.line for row in earlier if re.search(r"\breturn\b", row.source.partition("#")[0])), None
    ):
        return f"{what}. In place of the return on line {line}, put an `if` round each load and store"
    return f"{what}. Take line {own.line} out of any `if`, and out of any loop that some threads leave sooner"


def _about_a_race(race: SourceFinding, launch: Launch) -> str:
    assert race.other is not None
    lines = [
        (one.line, other.line) for one, other in zip(race.other.stack, race.labels[0].stack, strict=False)
    ]
    first, second = next((pair for pair in lines if pair[0] != pair[1]), lines[-1])
    kinds = {race.labels[0].kind, race.other.kind}
    if (
        race.labels[0].line == race.other.line
        and "read" in kinds
        and (race.is_collision or race.scope == "grid")
    ):
        return (
            f"line {second} reads an element and then writes it, and no barrier can help. Use cuda.atomic.add"
        )
    if race.scope == "grid":
        cure = "no barrier orders two blocks, so give each block elements of its own"
        is_twin = race.thread == race.other.thread
        return (
            f"{cure}. cuda.threadIdx.x repeats in each block, and cuda.grid(1) does not" if is_twin else cure
        )
    if race.kind == "same-value-race":
        return (
            f"several threads do one job on line {second}. If it is a loop's, share it out with "
            "`range(cuda.threadIdx.x, count, cuda.blockDim.x)`. If it is one value, let one do it, "
            "with `if cuda.threadIdx.x == 0:`"
        )
    if race.is_collision:
        return f"several threads write one element on line {second}. Give each its own, or let only one write"
    skipped = (row.line for row in launch.lines if not row.runs and "syncthreads(" in row.source)
    if line := next(skipped, None):
        return f"the barrier on line {line} never ran in this case. Put it where every thread reaches it"
    if first > second:
        return f"line {second} races with line {first} of the turn before. End the loop's body with cuda.syncthreads()"
    if first == second:
        return f"split line {first}: read into a variable, call cuda.syncthreads(), and then write"
    return (
        f"put cuda.syncthreads() after line {first} and before line {second}, where every thread reaches it"
    )
