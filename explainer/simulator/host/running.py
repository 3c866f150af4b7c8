"""Run one kernel on its arguments, and return the report.

This uses no global state, and is the same whether `simulate` or the simulated runtime calls it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from explainer.base.locations import Location
from explainer.base.report import InputError
from explainer.simulator.advice.transfers import Transfer
from explainer.simulator.checks.collector import Collector
from explainer.simulator.checks.cost import Cost
from explainer.simulator.checks.lines import Lines
from explainer.simulator.diffs import LazySuggestion
from explainer.simulator.engine.batch import MAX_PRINTED_LINES
from explainer.simulator.engine.events import Plugin
from explainer.simulator.engine.execute import lay_out
from explainer.simulator.findings import KERNEL_KINDS, NotChecked, SourceFinding
from explainer.simulator.fixes.search import Search, can_fix
from explainer.simulator.frontend.ir import Program
from explainer.simulator.frontend.refusals import NotRunnable
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host.checking import Checks, LaunchResult, check_launch
from explainer.simulator.host.coverage_data import report_to_coverage
from explainer.simulator.host.progress_bar import ProgressBar
from explainer.simulator.host.report import Launch
from explainer.simulator.host.resources import Configuration
from explainer.simulator.labels import Label, frames_at
from explainer.simulator.recording import KernelCall, Recording
from explainer.simulator.settings import Settings


class PreparedLaunch(NamedTuple):
    """A compiled kernel, with its arguments sorted into arrays by name and scalars."""

    function: Any
    types: tuple[Any, ...]
    is_debugged: bool
    program: Program
    configuration: Configuration
    arrays: Mapping[str, Any]
    scalars: list[Any]
    location: Location
    transfers: Callable[[Cost], tuple[Transfer, ...]]

    @property
    def kernel(self) -> str:
        return str(self.function.__name__)


def run_kernel(
    launch: PreparedLaunch, settings: Settings, plugins: Sequence[Plugin] = ()
) -> tuple[Launch, LaunchResult]:
    """Run a launch under the checks and any other `plugins`. Return its report, and the details behind that."""
    call = KernelCall(launch.program, launch.configuration.grid(), launch.scalars, settings)
    memories = lay_out(launch.program, launch.arrays, launch.configuration.shared_bytes)
    name = _launch_name(launch.kernel, launch.configuration)
    progress = ProgressBar(launch.kernel, call.grid)
    try:
        result = check_launch(call, memories, plugins, progress)
    except KeyboardInterrupt as stop:
        if recording := vars(stop).pop("recording", None):
            note = NotChecked("this launch, which was interrupted", "stopped")
            title = f"{name} on the simulator"
            vars(stop)["launch"] = Launch(
                title, (), (), (note,), launch.kernel, name, call.grid, recording=recording
            )
        raise
    finally:
        progress.close()
        for memory in memories:
            memory.forget()
    for line in result.run.printed:
        print(line)
    if result.run.unprinted:
        print(f"({result.run.unprinted:,} more lines; a launch prints {MAX_PRINTED_LINES:,} at most)")
    report_to_coverage(result.meter.paths, lambda: (launch.program, tuple(map(bool, result.meter.threads))))
    checked, ignored = split_kinds(KERNEL_KINDS, settings)
    cost, measurements = result.meter.cost(), result.meter.measurements()
    report = Launch(
        f"{name} on the simulator",
        _with_suggestion(result.findings, launch, result.recording),
        checked,
        (*ignored, *result.not_checked),
        kernel=launch.kernel,
        name=name,
        grid=call.grid,
        trace=result.trace,
        cost=cost,
        lines=Lines(measurements.line_parts),
        measurements=measurements if result.has_finished else None,
        location=launch.location,
        transfers=launch.transfers(cost),
        recording=result.recording,
    )
    return report, result


def _with_suggestion(
    findings: tuple[SourceFinding, ...], launch: PreparedLaunch, recording: Recording
) -> tuple[SourceFinding, ...]:
    """Give the findings a way to search for a fix, in case somebody asks for one."""
    if not findings or not any(can_fix(finding.kind) for finding in findings):
        return findings
    rerun = partial(_rerun_edited, recording, launch.types, launch.is_debugged)
    suggestion = LazySuggestion(Search(launch.function, rerun))
    return tuple(replace(finding, suggestion=suggestion) for finding in findings)


def _rerun_edited(
    recording: Recording, types: tuple[Any, ...], is_debugged: bool, kernel: Any, plugins: Sequence[Plugin]
) -> Collector | None:
    """Check an edited kernel on a copy of a launch's arguments. Return None unless it compiles and finishes."""
    assert recording.call
    try:
        call = recording.call._replace(program=translate(kernel, types, is_debugged), grouping=None)
        checks = Checks(call)
        _, has_finished = recording.rerun([*checks.plugins, *plugins], call)
    except (NotRunnable, InputError, MemoryError):
        return None
    return checks.collector if has_finished else None


def split_kinds(kinds: Sequence[str], settings: Settings) -> tuple[tuple[str, ...], list[NotChecked]]:
    """Return the kinds of finding that are checked, and a note for each one that is ignored."""
    if not settings.ignore:  # Thousands of reports can then share one tuple.
        return tuple(kinds), []
    checked = tuple(kind for kind in kinds if kind not in settings.ignore)
    return checked, [
        NotChecked(f"{kind} (ignored)", "ignored", kind) for kind in settings.ignore if kind in kinds
    ]


def not_run(
    kernel: str, configuration: Configuration | None, kind: str, reason: str, location: Location
) -> Launch:
    """Return the report of a kernel that does not compile, or of a launch that a GPU would refuse."""
    name = _launch_name(kernel, configuration)
    finding = SourceFinding(kind, reason, (Label(frames_at(location)),))
    note = NotChecked("the kernel did not run", "did-not-run")
    return Launch(f"{name} on the simulator", (finding,), (), (note,), kernel, name)


def _launch_name(kernel: str, configuration: Configuration | None) -> str:
    return f"{kernel}[{configuration.blocks}, {configuration.threads}]" if configuration else kernel
