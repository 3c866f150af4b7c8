"""The one way in which a kernel is launched, by `simulate` and by `kernel[blocks, threads](...)` alike."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from explainer.base.locations import Location
from explainer.base.report import CheckFailed, InputError
from explainer.base.tracebacks import brief_if_stopped, is_our_error
from explainer.simulator.buffers import Buffer
from explainer.simulator.checks.footprint import Footprint
from explainer.simulator.engine.batch import MAX_PRINTED_LINES
from explainer.simulator.engine.execute import lay_out
from explainer.simulator.findings import HOST_KINDS, KERNEL_KINDS, NotChecked, SourceFinding
from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.arguments import WrongArgument
from explainer.simulator.frontend.ir import Program
from explainer.simulator.frontend.refusals import CompileError, Unsupported
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host import resources, sessions
from explainer.simulator.host.callers import caller
from explainer.simulator.host.checking import check_launch
from explainer.simulator.host.coverage_data import report_to_coverage
from explainer.simulator.host.errors import INVALID_VALUE, CudaAPIError, NotSimulated, TypingError
from explainer.simulator.host.order import Work
from explainer.simulator.host.placing import Placed
from explainer.simulator.host.recording import KernelCall
from explainer.simulator.host.report import Launch
from explainer.simulator.host.resources import Configuration
from explainer.simulator.host.sessions import Session
from explainer.simulator.host.streams import stream_of
from explainer.simulator.labels import Label, frames_at

__tracebackhide__ = is_our_error


def launch(
    session: Session, kernel: Any, shape: Configuration, given: Sequence[Any], stream: Any = 0
) -> Launch:
    """Run a kernel on the `given` arguments. Deliver its report to the session, and return it."""
    with brief_if_stopped(), _reporting_what_is_not_simulated(session):
        return _launch(session, kernel, shape, given, stream)


def _launch(session: Session, kernel: Any, shape: Configuration, given: Sequence[Any], stream: Any) -> Launch:
    if (function := functions.python_function(kernel)) is None:
        raise InputError(f"kernel must be a function, with or without @cuda.jit, not {type(kernel).__name__}")
    name, grid, options = function.__name__, shape.grid(), functions.options_of(kernel)
    failures: list[Launch] = []
    with reporting_compile_errors(session, kernel, shape, failures):
        placed = Placed(kernel, given, session.is_runtime, stream)
        program = program_of(session, kernel, placed.types)
    if failures:
        return failures[0]
    if reason := resources.why_invalid(program, shape, options.get("launch_bounds")):
        error = CudaAPIError(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: {reason}")
        return session.report_launch(_not_run(name, shape, "invalid-launch", reason, caller()), error)

    arrays, scalars = arguments.bind(placed.named, placed.types)
    memories = lay_out(program, arrays, shape.shared_bytes)
    # With a host array, or under `debug`, the host waits for the launch.
    is_awaited = placed.has_copies or bool(options.get("debug"))
    work = Work(name, stream_of(stream), is_awaited) if session.is_runtime else None
    buffers = {key: array for key, array in arrays.items() if isinstance(array, Buffer) and array.region}
    followed = {key: buffer for key, buffer in buffers.items() if work and work.begin(buffer.region, key)}
    footprint = Footprint(followed)
    try:
        call = KernelCall(program, grid, scalars, session.settings)
        result = check_launch(call, memories, [footprint] if followed else [])
    finally:
        for memory in memories:
            memory.forget()
    print(end="".join(f"{line}\n" for line in result.run.printed))
    if result.run.unprinted:
        print(f"({result.run.unprinted:,} more lines; a launch prints {MAX_PRINTED_LINES:,} at most)")
    kinds = (*KERNEL_KINDS, *HOST_KINDS) if work else KERNEL_KINDS
    checked = tuple(kind for kind in kinds if kind not in session.settings.ignore)
    ignored = [
        NotChecked(f"{kind} (ignored)", "ignored", kind) for kind in session.settings.ignore if kind in kinds
    ]
    findings, not_checked = result.findings, (*ignored, *result.not_checked)
    if work:
        for key, kind, spans in footprint.spans():
            buffer = followed[key]
            work.use(buffer.region, kind, spans + buffer.data.ctypes.data, buffer.values, key)
        work.finish()
        findings, not_checked = (*findings, *work.findings), (*not_checked, *work.notes)
    report = Launch(
        f"{_launch_name(name, shape)} on the simulator",
        findings,
        checked,
        not_checked,
        kernel=name,
        name=_launch_name(name, shape),
        grid=grid,
        trace=result.trace,
        cost=result.meter.cost(),
        lines=result.meter.lines(),
        recording=result.recording,
    )
    report_to_coverage(result.meter.paths, lambda: (program, tuple(map(bool, result.meter.threads))))
    if not result.has_finished:  # The program must not go on with unfinished output.
        return session.report_launch(report, CheckFailed(repr(report), report))
    session.report_launch(report, result.run.raised if options.get("debug") else None)
    placed.copy_back()
    return report


def program_of(session: Session, kernel: Any, types: tuple[Any, ...]) -> Program:
    """Return a kernel's program. In the simulated runtime its globals freeze, as they do when numba compiles it."""
    function, is_debugged = functions.python_function(kernel), bool(functions.options_of(kernel).get("debug"))
    if not session.is_runtime:
        return _translated(function, types, is_debugged, functions.fingerprint(function))
    frozen: dict[Any, Program] = vars(kernel).setdefault("simulated_programs", {})
    if types not in frozen:
        frozen[types] = translate(function, types, is_debugged)
    return frozen[types]


@contextmanager
def reporting_compile_errors(
    session: Session, kernel: Any, shape: Configuration | None = None, failures: Any = None
) -> Iterator[None]:
    """Report a kernel that numba would not compile. The simulated runtime raises; `simulate` adds to `failures`."""
    try:
        yield
    except Unsupported as missing:
        with _reporting_what_is_not_simulated(session):
            raise missing.as_input_error() from None
    except CompileError as error:
        name, location = functions.python_function(kernel).__name__, error.location or caller()
        report = _not_run(name, shape, "kernel-error", error.reason, location)
        message = f"{location.with_code()}: {error.reason}"
        session.report_launch(report, TypingError(message, highlighting=False))
        failures.append(report)


@contextmanager
def _reporting_what_is_not_simulated(session: Session) -> Iterator[None]:
    """Report a kernel that only the simulator cannot run, because the program may catch the exception."""
    try:
        yield
    except InputError as error:
        if session.is_runtime and not isinstance(error, NotSimulated | WrongArgument):
            sessions.report_not_checked(str(error), "not-simulated", str(error))
        raise


@lru_cache(maxsize=256)
def _translated(function: Any, types: tuple[Any, ...], is_debugged: bool, _fingerprint: Hashable) -> Program:
    return translate(function, types, is_debugged)


def _launch_name(kernel: str, shape: Configuration | None) -> str:
    return f"{kernel}[{shape.blocks}, {shape.threads}]" if shape else kernel


def _not_run(kernel: str, shape: Configuration | None, kind: str, reason: str, location: Location) -> Launch:
    name = _launch_name(kernel, shape)
    finding = SourceFinding(kind, reason, (Label(frames_at(location)),))
    note = NotChecked("the kernel did not run", "did-not-run")
    return Launch(f"{name} on the simulator", (finding,), (), (note,), kernel, name)
