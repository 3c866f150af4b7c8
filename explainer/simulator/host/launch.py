"""The one way in which a kernel is launched, by `simulate` and by `kernel[blocks, threads](...)` alike."""

import linecache
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import prod
from typing import Any

from explainer.base.report import CheckFailed, InputError
from explainer.base.tracebacks import brief_if_stopped, is_our_error
from explainer.simulator.buffers import Buffer
from explainer.simulator.checks.collector import HOST_KINDS, KINDS
from explainer.simulator.checks.footprint import Footprint
from explainer.simulator.engine.batch import MAX_PRINTED_LINES
from explainer.simulator.engine.execute import lay_out
from explainer.simulator.findings import Hazard
from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.arguments import WrongArgument
from explainer.simulator.frontend.ir import Program
from explainer.simulator.frontend.refusals import CompileError, Unsupported
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host import resources, sessions
from explainer.simulator.host.checking import Attempt, Job, attempts
from explainer.simulator.host.covering import tell_coverage
from explainer.simulator.host.errors import INVALID_VALUE, CudaAPIError, Lacking, TypingError
from explainer.simulator.host.order import Work
from explainer.simulator.host.placing import Placed
from explainer.simulator.host.report import Launch
from explainer.simulator.host.resources import Shape
from explainer.simulator.host.sessions import Session
from explainer.simulator.host.streams import stream_of

__tracebackhide__ = is_our_error


def launch(session: Session, kernel: Any, shape: Shape, given: Sequence[Any], stream: Any = 0) -> Launch:
    """Return a launch's report, which the session hears of too."""
    with brief_if_stopped(), _too_much_for(session):
        return _launch(session, kernel, shape, given, stream)


def _launch(session: Session, kernel: Any, shape: Shape, given: Sequence[Any], stream: Any) -> Launch:
    if (function := functions.python_function(kernel)) is None:
        raise InputError(f"kernel must be a function, with or without @cuda.jit, not {type(kernel).__name__}")
    name, grid, options = function.__name__, shape.grid(), functions.options_of(kernel)
    refusals: list[Launch] = []
    with refusing(session, kernel, shape, refusals):
        placed = Placed(kernel, given, session.stands_in, stream)
        program = program_of(session, kernel, placed.types)
    if refusals:
        return refusals[0]
    if fault := resources.fault(program, shape, options.get("launch_bounds")):
        report = _not_run(name, shape, Hazard("invalid-launch", fault))
        return session.announce(report, CudaAPIError(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: {fault}"))

    arrays, scalars = arguments.bind(placed.named, placed.types)
    memories = lay_out(program, arrays, shape.shared_bytes)
    # With a host array, or under `debug`, the host waits for the launch.
    is_awaited = placed.has_copies or bool(options.get("debug"))
    work = Work(name, stream_of(stream), is_awaited) if session.stands_in else None
    buffers = {key: each for key, each in arrays.items() if isinstance(each, Buffer) and each.region}
    followed = {key: each for key, each in buffers.items() if work and work.begin(each.region, key)}
    footprint = Footprint(followed)
    try:
        job = Job(program, grid, scalars, session.settings)
        first, last, replay = attempts(job, memories, [footprint] if followed else [])
    finally:
        for memory in memories:
            memory.forget()
    print(end="".join(f"{line}\n" for line in last.run.printed))
    if last.run.unprinted:
        print(f"({last.run.unprinted:,} more lines; a launch prints {MAX_PRINTED_LINES:,} at most)")
    kinds = (*KINDS, *HOST_KINDS) if work else KINDS
    checked = tuple(kind for kind in kinds if kind not in session.settings.ignore)
    findings = tuple(tally.hazard() for tally in first.findings.tallies())
    ignored = (f"{kind} (ignored)" for kind in session.settings.ignore if kind in kinds)
    not_checked = (*ignored, *_not_checked(program, first, last))
    if work:
        for key, kind, spans in footprint.spans():
            work.use(
                followed[key].region, kind, spans + followed[key].data.ctypes.data, followed[key].values, key
            )
        work.finish()
        findings, not_checked = (*findings, *work.findings), (*not_checked, *work.notes)
    report = Launch(
        _title(name, shape), findings, checked, not_checked, name, last.tracer.trace(), first.meter.cost(),
        lines=first.meter.lines(), replay=replay,
    )  # fmt: skip
    tell_coverage(first.meter.paths, lambda: (program, tuple(map(bool, first.meter.threads))))
    session.announce(report, last.run.raised if options.get("debug") else None)
    if session.stands_in and not last.has_ended:  # The program must not go on with unfinished output.
        raise CheckFailed(repr(report), report)
    placed.copy_back()
    return report


def program_of(session: Session, kernel: Any, types: tuple[Any, ...]) -> Program:
    """Return a kernel's program. Under the stand-in its globals freeze, as they do when numba compiles it."""
    function, is_debugged = functions.python_function(kernel), bool(functions.options_of(kernel).get("debug"))
    if not session.stands_in:
        return _translated(function, types, is_debugged, functions.fingerprint(function))
    frozen: dict[Any, Program] = vars(kernel).setdefault("simulated_programs", {})
    if types not in frozen:
        frozen[types] = translate(function, types, is_debugged)
    return frozen[types]


@contextmanager
def refusing(
    session: Session, kernel: Any, shape: Shape | None = None, refusals: Any = None
) -> Iterator[None]:
    """Report a kernel that numba would not compile. The stand-in raises as numba does; else it joins `refusals`."""
    try:
        yield
    except Unsupported as missing:
        with _too_much_for(session):
            raise missing.as_input_error() from None
    except CompileError as refusal:
        hazard = Hazard("kernel-error", refusal.reason)
        if location := refusal.location:
            code = linecache.getline(location.file, location.line).split("  #")[0].strip()
            place = f"line {location.line} of {location.function}" + (f" (`{code}`)" if code else "")
            hazard = Hazard("kernel-error", f"{place}: {refusal.reason}", location.line, file=location.file)
        report = _not_run(functions.python_function(kernel).__name__, shape, hazard)
        session.announce(report, TypingError(hazard.message, highlighting=False))
        refusals.append(report)


@contextmanager
def _too_much_for(session: Session) -> Iterator[None]:
    """Let the stand-in's session hear of a kernel that only the simulator refuses, which a program may catch."""
    try:
        yield
    except InputError as error:
        if session.stands_in and not isinstance(error, Lacking | WrongArgument):
            sessions.tell(refusals=[str(error)])
        raise


@lru_cache(maxsize=256)
def _translated(function: Any, types: tuple[Any, ...], is_debugged: bool, _fingerprint: Hashable) -> Program:
    return translate(function, types, is_debugged)


def _not_checked(program: Program, first: Attempt, last: Attempt) -> Iterator[str]:
    yield from first.findings.not_checked
    if program.deciding_atomic and prod(first.run.grid.blocks) * first.run.grid.block_size > 1:
        line = program.deciding_atomic.location.line
        yield f"other orders of the atomic on line {line}, whose result steers threads, so they may differ"
    if not last.has_ended:
        yield "the rest of the launch, which was stopped"
    elif last.run.raised:
        yield "the rest of the threads that raised"


def _title(name: str, shape: Shape | None) -> str:
    return (
        f"{name}[{shape.blocks}, {shape.threads}] on the simulator" if shape else f"{name} on the simulator"
    )


def _not_run(name: str, shape: Shape | None, hazard: Hazard) -> Launch:
    return Launch(_title(name, shape), (hazard,), (), ("the kernel did not run",), name)
