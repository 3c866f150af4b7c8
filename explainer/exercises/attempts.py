"""Run a student's function or kernel on one case."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explainer.base.report import Finding, InputError
from explainer.base.tracebacks import users_line
from explainer.exercises.answers import brief, first_difference, plain, size
from explainer.exercises.exercise import Case, Exercise
from explainer.exercises.limits import CountedList, Endless, call_bounded
from explainer.exercises.tolerance import float_bits
from explainer.simulator import TRACE_LIMIT, Buffer, Cost, Launch, simulate, watched

KERNEL_STEP_LIMIT = 300_000
THROUGH_SHARED = "have the threads pass their values through a cuda.shared.array"
CASE_CHARACTERS = 110
ENDLESS = "Does every pass bring the end closer?"


class Attempt(NamedTuple):
    """What one call gave. After a `fault` there is no answer, and an `excess` matters only if the answer is right."""

    call: str
    found: Any = None
    faults: tuple[Finding, ...] = ()
    excess: tuple[Finding, ...] = ()
    outputs: tuple[str, ...] = ()
    """For a kernel, the names of the arrays that `found` came from."""
    uses_shared: bool = False
    launch: Launch | None = None
    bits: int = 64
    """Of the narrowest float that went in or came out."""
    not_checked: tuple[str, ...] = ()

    def said(self, fault: str) -> str:
        """Return a fault with its case. A kernel's case is long, so it comes second."""
        return f"{self.call}: {fault}" if self.launch is None else f"{fault}\nin {self.call}"


def try_python(exercise: Exercise, function: Callable[..., Any], case: Case) -> Attempt:
    """Return what a plain function does with a case."""
    names = _parameters(exercise.oracle if inspect.isfunction(exercise.oracle) else None, len(case))
    shown = [
        brief(value) if name.startswith("argument") else f"{name}={brief(value)}"
        for name, value in zip(names, case, strict=True)
    ]
    call, arguments = f"{exercise.name}({', '.join(shown)})", list(deepcopy(case))
    if exercise.max_reads:
        arguments[0] = CountedList(arguments[0])
    with watched(KERNEL_STEP_LIMIT) as launches:
        try:
            result = call_bounded(function, arguments, size(case)[0])
            found, faults = plain(result), []
        except Endless as place:
            faults = [Finding("step-limit", f"an endless loop, at {place}. {ENDLESS}")]
        except NotImplementedError:
            raise
        except (Exception, SystemExit) as error:
            faults = [Finding("error", _exception_in_words(error))]
    if faults := _for_a_student(launches.report().findings) or faults:
        return Attempt(call, faults=tuple(faults), launch=next(iter(launches.failed), None))
    excess = []
    if exercise.max_reads and (reads := arguments[0].reads) > (most := exercise.max_reads(len(case[0]))):
        message = (
            f"it read {reads:,} values, like a linear search or a copy; a binary one needs {most} at most"
        )
        excess.append(Finding("too-many-reads", message))
    for name, before, after in zip(names, case, arguments, strict=True):
        if isinstance(before, list | np.ndarray):
            excess += _changes(name, before, after, "Work on a copy")
    # An answer cannot earn float16's wide tolerance by being rounded to that type.
    bits = min(float_bits(case), max(float_bits(result), 32))
    return Attempt(call, found, excess=tuple(excess), bits=bits, not_checked=launches.report().not_checked)


def try_kernel(exercise: Exercise, kernel: Any, case: Case, seed: int | None) -> Attempt:
    """Return what a kernel does with a case, on the simulator."""
    assert exercise.launch
    blocks, threads, *arguments = exercise.launch(*deepcopy(case))
    names = _parameters(kernel, len(arguments))
    arrays = {position: dict(_parts(name, arguments[position])) for position, name in enumerate(names)}
    outputs: dict[str, Any] = {}
    for position in np.atleast_1d(exercise.answer).tolist():
        if not -len(arguments) <= position < len(arguments):
            raise InputError(
                f"exercise {exercise.name} has answer={position}, and launches {len(arguments)} arguments"
            )
        is_tuple, parts = isinstance(arguments[position], tuple), arrays[position % len(arguments)]
        outputs |= {name: part for name, part in parts.items() if isinstance(part, Buffer) or not is_tuple}
    given = {
        name: part
        for parts in arrays.values()
        for name, part in parts.items()
        if not isinstance(part, Buffer)
    }
    before = deepcopy(given)
    inputs = given
    if len(given) > len(case):  # As for a plan, whose eleven arrays all follow from three relations.
        inputs = dict(zip(_parameters(exercise.oracle, len(case)), case, strict=True))
    shown = ", ".join(
        f"{name}={brief(value, CASE_CHARACTERS)}" for name, value in inputs.items() if " " not in name
    )
    call = f"{exercise.name}[{blocks}, {threads}] with {shown}"
    try:
        report = simulate(
            kernel, blocks, threads, *arguments, shared_bytes=_for_case(exercise.shared_bytes, case) or 0,
            seed=seed, step_limit=KERNEL_STEP_LIMIT, trace_limit=TRACE_LIMIT if exercise.own_elements else 0,
        )  # fmt: skip
    except InputError as error:
        return Attempt(call, faults=(Finding("error", str(error)),))
    faults = _for_a_student(report.findings)
    excess = [*_dodges(exercise, kernel, report), *_overspent(exercise, case, report.cost)]
    for name in given.keys() - outputs.keys():
        if not any(
            np.may_share_memory(given[name], getattr(each, "values", each)) for each in outputs.values()
        ):
            excess += _changes(name, before[name], given[name], "Write only to " + " and ".join(outputs))
    found = [plain(array) for array in outputs.values()]
    uses_shared = any(each.space == "shared" and each.loads for each in report.cost.values())
    return Attempt(
        call,
        found[0] if len(found) == 1 else found,
        tuple(faults),
        tuple(excess),
        tuple(outputs),
        uses_shared,
        report,
        float_bits([case, arguments]),
        report.not_checked,
    )


def _for_a_student(findings: Sequence[Finding]) -> list[Finding]:
    if any(getattr(finding, "raised", "") == "NotImplementedError" for finding in findings):
        raise NotImplementedError
    return [Finding(finding.kind, _in_words(finding)) for finding in findings[:3]]


def _in_words(finding: Finding) -> str:
    if finding.kind != "step-limit":
        return finding.message
    return replace(finding, notes=(ENDLESS,)).message  # type: ignore[call-arg]


def _dodges(exercise: Exercise, kernel: Any, launch: Launch) -> Iterator[Finding]:
    called = {(row.file, row.function) for row in launch.lines} if exercise.forbids else set()
    for helper in exercise.forbids if kernel is not exercise.solution else ():
        code = getattr(helper, "py_func", helper).__code__
        if (code.co_filename, code.co_name) in called:
            yield Finding(
                "borrowed", f"it calls {code.co_name}, which is what this exercise asks you to write"
            )
    size = launch.grid.block_size
    for event in launch.trace:
        if event.space == "global" and event.index != event.block * size + event.thread:  # type: ignore[operator]
            yield Finding(
                "no-shared-memory", f"{event.who} touches {event.element} in global memory; {THROUGH_SHARED}"
            )
            return


def _overspent(exercise: Exercise, case: Case, cost: Cost) -> Iterator[Finding]:
    for what, spent, budget in (
        ("loads", cost.max_thread_loads, exercise.max_loads),
        ("stores", cost.max_thread_stores, exercise.max_stores),
        ("barriers", cost.barriers, exercise.max_barriers),
    ):
        if (most := _for_case(budget, case)) is not None and spent > most:
            yield Finding("over-budget", f"one thread has {spent:,} {what}, and the budget is {most:,}")


def _for_case(option: int | Callable[..., int] | None, case: Case) -> int | None:
    return option(*case) if callable(option) else option


def _changes(name: str, before: Any, after: Any, advice: str) -> Iterator[Finding]:
    if first_difference(plain(before), plain(after), {}):
        yield Finding("changed-input", f"it changed its input {name} to {brief(after)}. {advice}")


def _parameters(function: Any, count: int) -> list[str]:
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    return [
        names[position] if position < len(names) else f"argument {position + 1}" for position in range(count)
    ]


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for field, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _parts(f"{name}.{field}", part)
    else:
        yield name, value


def _exception_in_words(error: BaseException) -> str:
    place = f" at {line.with_code()}" if (line := users_line(error)) else ""
    return f"it raised {type(error).__name__}{place}: {str(error)[:200]}"
