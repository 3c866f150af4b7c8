"""Run a student's function or kernel on one case, and check every rule except that the answer is right."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explainer.base.report import Finding, InputError
from explainer.base.tracebacks import users_line
from explainer.exercises.answers import case_size, first_difference, short_repr, to_python
from explainer.exercises.budgets import check_budgets
from explainer.exercises.exercise import Case, Exercise
from explainer.exercises.inspection import parameter_names, python_function
from explainer.exercises.limits import CountedList, StepLimitReached, call_with_step_limit
from explainer.exercises.suppressions import check_suppressions
from explainer.exercises.tolerance import float_bits
from explainer.simulator import TRACE_LIMIT, Buffer, Launch, SourceFinding, simulate, watched

KERNEL_STEP_LIMIT = 300_000
MAX_FINDINGS, MAX_ARGUMENT_CHARACTERS = 3, 110
USE_SHARED = "have the threads pass their values through a cuda.shared.array"
LOOP_NOTE = "Does every iteration bring the loop closer to its end?"


class CaseResult(NamedTuple):
    """What happened in one call. If it has `errors`, its answer means nothing."""

    call: str
    errors: Sequence[Finding]
    launch: Launch | None = None
    answer: Any = None
    broken_rules: Sequence[Finding] = ()
    """Such as a budget that was exceeded. These are reported only if the answer is right."""
    bits: int = 64
    """The width of the narrowest float among the inputs and outputs."""
    not_checked: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()

    @property
    def reads_shared_memory(self) -> bool:
        costs = () if self.launch is None else self.launch.cost.values()
        return any(cost.space == "shared" and cost.loads for cost in costs)


def run_function(exercise: Exercise, function: Any, case: Case) -> CaseResult:
    """Call a Python function with a case. Any kernels that it launches run on the simulator."""
    names = parameter_names(exercise.oracle)
    keywords = [f"{name}={short_repr(value)}" for name, value in zip(names, case, strict=False)]
    call = f"{exercise.name}({', '.join([*keywords, *map(short_repr, case[len(names) :])])})"
    arguments, errors = list(deepcopy(case)), []
    if exercise.max_reads:
        arguments[0] = CountedList(arguments[0])
    with watched(KERNEL_STEP_LIMIT) as launches:
        try:
            returned = call_with_step_limit(function, arguments, case_size(case)[0])
            answer = to_python(returned)
        except StepLimitReached as location:
            errors = [Finding("step-limit", f"an infinite loop at {location}. {LOOP_NOTE}")]
        except NotImplementedError:
            raise
        except (Exception, SystemExit) as error:
            where = f" at {line.with_code()}" if (line := users_line(error)) else ""
            errors = [Finding("error", f"it raised {type(error).__name__}{where}: {str(error)[:200]}")]
    # A kernel's finding is the likely cause of any exception that followed it.
    suppressed = list(check_suppressions(exercise, function, launches.not_checked))
    if errors := _for_student(launches.findings) or suppressed or errors:
        return CaseResult(call, errors, next(iter(launches.failed), None))
    broken_rules = list(_check_function_rules(exercise, case, arguments))
    # Returning a float16 must not earn a function that type's wide tolerance.
    bits = min(float_bits(case), max(float_bits(returned), 32))
    return CaseResult(call, (), None, answer, broken_rules, bits, launches.not_checked)


def _check_function_rules(exercise: Exercise, case: Case, arguments: list[Any]) -> Iterator[Finding]:
    limit = exercise.budget("max_reads", len(case[0])) if exercise.max_reads else None
    if limit is not None and arguments[0].reads > limit:
        problem = f"it read {arguments[0].reads:,} values, like a linear search or a copy"
        yield Finding("too-many-reads", f"{problem}; a binary search needs at most {limit}")
    for (name, before), after in zip(_with_names(exercise.oracle, case), arguments, strict=True):
        if isinstance(before, list | np.ndarray):
            yield from _check_unchanged(name, before, after, "Work on a copy")


def run_kernel(exercise: Exercise, kernel: Any, case: Case, seed: int | None) -> CaseResult:
    """Launch a kernel on the simulator. `seed` shuffles the order of its blocks and threads."""
    assert exercise.launch
    blocks, threads, *arguments = exercise.launch(*deepcopy(case))
    named = _with_names(kernel, arguments)
    inputs = {name: value for name, value in _flatten(named) if not isinstance(value, Buffer)}
    outputs, before = dict(_outputs(exercise, named)), deepcopy(inputs)
    shown, case_names = inputs, parameter_names(exercise.oracle)
    # Show the case if it is shorter. For example, a plan's eleven arrays are all made from three relations.
    if case_names and len(inputs) > len(case):
        shown = dict(zip(case_names, case, strict=False))
    keywords = [f"{name}={short_repr(value, MAX_ARGUMENT_CHARACTERS)}" for name, value in shown.items()]
    call = f"{exercise.name}[{blocks}, {threads}] with {', '.join(keywords)}"
    options: dict[str, Any] = {"seed": seed, "step_limit": KERNEL_STEP_LIMIT}
    options["shared_bytes"] = exercise.budget("shared_bytes", *case) or 0
    options["trace_limit"] = TRACE_LIMIT if exercise.own_elements else 0
    try:
        launch = simulate(kernel, blocks, threads, *arguments, **options)
    except InputError as error:
        return CaseResult(call, [Finding("error", str(error))])
    broken_rules = list(_check_kernel_rules(exercise, kernel, case, launch))
    written = [output.values if isinstance(output, Buffer) else output for output in outputs.values()]
    advice = f"Write only to {' and '.join(outputs)}"
    for name, after in inputs.items():
        if name not in outputs and not any(np.may_share_memory(after, array) for array in written):
            broken_rules += _check_unchanged(name, before[name], after, advice)
    answers = [to_python(output) for output in outputs.values()]
    answer = answers[0] if len(answers) == 1 else answers
    errors = _for_student(launch.findings) or list(check_suppressions(exercise, kernel, launch.not_checked))
    bits = float_bits([case, arguments])
    return CaseResult(call, errors, launch, answer, broken_rules, bits, launch.not_checked, tuple(outputs))


def _outputs(exercise: Exercise, arguments: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Yield the arrays that hold a kernel's answer. In a tuple, those are the ones that start uninitialised."""
    count = len(arguments)
    for position in np.atleast_1d(exercise.answer).tolist():
        if not -count <= position < count:
            raise InputError(f"exercise {exercise.name} has answer={position}, but only {count} arguments")
        is_tuple = isinstance(arguments[position][1], tuple)
        for name, array in _flatten([arguments[position]]):
            if isinstance(array, Buffer) or not is_tuple:
                yield name, array


def _check_kernel_rules(exercise: Exercise, kernel: Any, case: Case, launch: Launch) -> Iterator[Finding]:
    for helper in exercise.forbids:
        code = python_function(helper).__code__
        was_called = any((row.file, row.function) == (code.co_filename, code.co_name) for row in launch.lines)
        if was_called and kernel is not exercise.solution:
            yield Finding("borrowed", f"it calls {code.co_name}, which this exercise asks you to write")
    for event in launch.trace:  # The trace is empty unless the exercise has `own_elements`.
        if event.space == "global" and event.index != event.block * launch.grid.block_size + event.thread:  # type: ignore[operator]
            problem = f"{event.who} accesses {event.element} in global memory"
            yield Finding("no-shared-memory", f"{problem}; {USE_SHARED}")
            break
    yield from check_budgets(exercise, case, launch)


def _check_unchanged(name: str, before: Any, after: Any, advice: str) -> Iterator[Finding]:
    if first_difference(to_python(before), to_python(after), {}):
        yield Finding("changed-input", f"it changed its input {name} to {short_repr(after)}. {advice}")


def _for_student(findings: Sequence[SourceFinding]) -> list[Finding]:
    """Return the first few findings. A student cannot raise the step limit, so they get another note about it."""
    if any(finding.raised == NotImplementedError.__name__ for finding in findings):
        raise NotImplementedError  # The kernel is unfinished, just like a Python function that raises this.
    return [
        replace(finding, notes=(LOOP_NOTE,)) if finding.kind == "step-limit" else finding
        for finding in findings[:MAX_FINDINGS]
    ]


def _with_names(function: Any, arguments: Sequence[Any]) -> list[tuple[str, Any]]:
    names = dict(enumerate(parameter_names(function)))
    return [(names.get(index, f"argument {index + 1}"), value) for index, value in enumerate(arguments)]


def _flatten(arguments: Sequence[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Yield each argument with its name. A tuple is replaced by its members, with names like `plan.prefix`."""
    for name, value in arguments:
        if isinstance(value, tuple):
            members = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
            yield from _flatten([(f"{name}.{field}", member) for field, member in members])
        else:
            yield name, value
