"""The two ways to launch a kernel: `simulate`, and `kernel[blocks, threads](...)` in the simulated runtime.

Both compile the kernel, check that a GPU would accept the launch, and end in `running.run_kernel`. `simulate` returns
every problem as a report. The runtime behaves as numba does: it copies host arrays, freezes globals, and raises.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from explainer.base.report import InputError
from explainer.base.tracebacks import brief_if_stopped, is_our_error
from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.arguments import WrongArgument
from explainer.simulator.frontend.ir import Program
from explainer.simulator.frontend.refusals import BadBytecode, CompileError, Unsupported
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host import resources, runtime
from explainer.simulator.host.callers import caller
from explainer.simulator.host.errors import (
    INVALID_VALUE,
    CudaAPIError,
    EmptyLaunch,
    TypingError,
    UnsupportedBytecodeError,
)
from explainer.simulator.host.placing import PlacedArguments
from explainer.simulator.host.report import Launch
from explainer.simulator.host.resources import Configuration
from explainer.simulator.host.running import PreparedLaunch, not_run, run_kernel
from explainer.simulator.host.streams import handle_of
from explainer.simulator.host.unsupported import NotSimulated
from explainer.simulator.settings import Settings

__tracebackhide__ = is_our_error


@brief_if_stopped()
def simulate_launch(
    kernel: Any, configuration: Configuration, given: Sequence[Any], settings: Settings
) -> Launch:
    """Run a kernel on the `given` arguments themselves, and return its report."""
    if (function := functions.python_function(kernel)) is None:
        raise InputError(f"kernel must be a function, with or without @cuda.jit, not {type(kernel).__name__}")
    configuration.grid()
    try:
        placed = PlacedArguments(kernel, given, copies_host_arrays=False)
        program = _translated(function, placed.types, _is_debugged(kernel), functions.fingerprint(function))
    except Unsupported as missing:
        raise missing.as_input_error() from None
    except CompileError as error:
        report = _not_compiled(kernel, configuration, error)
    else:
        if placed.uses_host_memory and runtime.OPEN:  # Queued work may have results for it.
            runtime.current().synchronize()
        prepared = _prepared(kernel, program, configuration, placed)
        invalid = _if_invalid(kernel, prepared)
        report = run_kernel(prepared, settings)[0] if invalid is None else invalid
    runtime.report_to_watchers(report)
    return report


@brief_if_stopped()
def launch_in_runtime(kernel: Any, configuration: Configuration, given: Sequence[Any], stream: Any) -> None:
    """Launch a kernel as numba does."""
    if not runtime.OPEN:
        raise InputError("the simulated runtime has been switched off, so this cannot be launched")
    grid = configuration.grid()
    with reporting_errors(kernel, configuration):
        placed = PlacedArguments(kernel, given, copies_host_arrays=True, stream=stream)
        prepared = _prepared(kernel, frozen_program(kernel, placed.types), configuration, placed)
        if (invalid := _if_invalid(kernel, prepared)) is not None:
            error_type = CudaAPIError if min(*grid.blocks, *grid.threads) > 0 else EmptyLaunch
            message = f"CUDA_ERROR_INVALID_VALUE: {invalid.findings[0].summary}"
            runtime.current().report(invalid, error_type(INVALID_VALUE, message))
        runtime.current().launch(prepared, handle_of(stream), _is_debugged(kernel))
    placed.copy_back()


def frozen_program(kernel: Any, types: tuple[Any, ...]) -> Program:
    """Return a kernel's program, with its globals as they were at its first launch. numba freezes them then."""
    programs: dict[Any, Program] = vars(kernel).setdefault("simulated_programs", {})
    if types not in programs:
        programs[types] = translate(functions.python_function(kernel), types, _is_debugged(kernel))
    return programs[types]


@contextmanager
def reporting_errors(kernel: Any, configuration: Configuration | None = None) -> Iterator[None]:
    """Report a kernel that does not compile, or that only the simulator cannot run. The program may catch the error."""
    try:
        yield
    except CompileError as error:
        report = _not_compiled(kernel, configuration, error)
        message = f"{report.findings[0].location.with_code()}: {error.reason}"
        if isinstance(error, BadBytecode):
            runtime.current().report(report, UnsupportedBytecodeError(message))
        else:
            runtime.current().report(report, TypingError(message, highlighting=False))
    except (
        NotSimulated,
        WrongArgument,
    ):  # The first is already reported, and numba would raise for the second.
        raise
    except (Unsupported, InputError) as error:
        refusal = error.as_input_error() if isinstance(error, Unsupported) else error
        runtime.report_not_checked(str(refusal), "not-simulated", str(refusal))
        raise refusal from None


@lru_cache(maxsize=256)
def _translated(function: Any, types: tuple[Any, ...], is_debugged: bool, _fingerprint: Hashable) -> Program:
    return translate(function, types, is_debugged)


def _prepared(
    kernel: Any, program: Program, configuration: Configuration, placed: PlacedArguments
) -> PreparedLaunch:
    function, is_debugged = functions.python_function(kernel), _is_debugged(kernel)
    arrays, scalars = arguments.bind(placed.named, placed.types)
    return PreparedLaunch(
        function,
        placed.types,
        is_debugged,
        program,
        configuration,
        arrays,
        scalars,
        caller(),
        placed.transfers,
    )


def _if_invalid(kernel: Any, launch: PreparedLaunch) -> Launch | None:
    bounds = functions.options_of(kernel).get("launch_bounds")
    reason = resources.why_invalid(launch.program, launch.configuration, bounds)
    return (
        not_run(launch.kernel, launch.configuration, "invalid-launch", reason, caller()) if reason else None
    )


def _not_compiled(kernel: Any, configuration: Configuration | None, error: CompileError) -> Launch:
    name = functions.python_function(kernel).__name__
    return not_run(name, configuration, "kernel-error", error.reason, error.location or caller())


def _is_debugged(kernel: Any) -> bool:
    return bool(functions.options_of(kernel).get("debug"))
