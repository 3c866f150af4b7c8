"""The two explorers of a simulated launch: a debugger for one block, and the trace of one thread."""

from functools import lru_cache, partial
from math import prod
from typing import Any

import ipywidgets
import numpy as np

from explainer.base.report import InputError, Report, whole_number
from explainer.pictures.drawing.marks import Sheet, page_of
from explainer.pictures.drawing.still import expect
from explainer.pictures.explorers.explorer import Explorer, Values, compact, slider
from explainer.pictures.figures.stepping import Stepping
from explainer.pictures.figures.traces import Steps
from explainer.simulator import Launch

LONGEST_MENU = 1024


def explore_kernel(launch: Launch, block: Any = None) -> Explorer:
    """Return a debugger for one block of a launch. It opens at the first `breakpoint()`, or else the first finding.

    >>> import numpy as np, explainer as ex
    >>> def double(values, i):
    ...     values[2 * i] = 1
    >>> print(explore_kernel(ex.simulate(double, 1, 1, np.zeros(4), 2)).caption)
    out-of-bounds: values[4] is outside the array, whose shape is (4,).
    Line 2: thread 0 writes values[4] (i = 2).
    """
    verdict = ""
    if isinstance(launch, Report) and hasattr(launch, "launch"):  # An exercise's report holds one launch.
        report, launch = launch, launch.launch
        if launch is None or not launch.lines:
            raise InputError(f"there is no launch to step through.\n{report!r}")
        if launch.ok:  # Otherwise the launch's own finding says what is wrong.
            outcome = "ok. This is one of its cases. " if report.ok else f"{report.findings[0].message}\n"
            verdict = f"{report.title}: {outcome}"
    expect(launch, Launch, "simulate, run.launches or an exercise")
    grid, first_block = launch.grid, _opening_block(launch, block)
    stepping = lru_cache(maxsize=2)(partial(Stepping, launch, preface=verdict))
    # A menu lists the blocks near the first one. A slider needs only its two ends.
    offered = (
        page_of(first_block, LONGEST_MENU, prod(grid.blocks)) if grid.blocks[1:] else (0, grid.blocks[0] - 1)
    )
    blocks = {grid.indices_of(number << grid.shift)[0] for number in offered}
    blocks |= {label.block for finding in launch.findings for label in finding.labels if label.block}
    threads = {grid.indices_of(number)[1] for number in range(grid.block_size)}
    controls = {
        "block": _index_control("block", blocks, grid.indices_of(first_block << grid.shift)[0]),
        "step": slider("step", 0, 0, 0),
        "thread": _index_control("thread", threads, None),
    }

    def replayed(block: Any) -> Stepping:
        shown = stepping(grid.number(block) >> grid.shift)
        if not shown.steps:
            raise InputError(f"block {block} never started, since the launch was stopped")
        return shown

    def reconcile(changed: str) -> None:
        if changed in ("", "block"):
            shown = replayed(controls["block"].value)
            controls["step"].max = len(shown.steps) - 1
            controls["step"].value = shown.opening
            controls["thread"].value = grid.indices_of(shown.thread_at(shown.opening))[1]

    def draw(sheet: Sheet, now: Values) -> None:
        replayed(now["block"]).draw(sheet, now["step"], grid.number(0, now["thread"]))

    return Explorer(controls, draw, ["step", "thread"], reconcile)


def _opening_block(launch: Launch, block: Any) -> int:
    """Return the flat number of the block that was asked for, or else of the first with a breakpoint or a finding."""
    grid = launch.grid
    if block is None and launch.recording.first_breakpoint is not None:
        return launch.recording.first_breakpoint >> grid.shift
    if block is None:
        block = next((finding.block for finding in launch.findings if finding.block is not None), 0)
    if isinstance(block, tuple) and len(block) == len(grid.blocks):
        axes = zip(block, grid.blocks, strict=True)
        return grid.number(tuple(whole_number("block", at, 0, size - 1) for at, size in axes)) >> grid.shift
    return whole_number("block", block, 0, prod(grid.blocks) - 1)


def explore_trace(launch: Launch, block: Any = None, thread: Any = None) -> Explorer:
    """Return one thread's steps, to point at and click, with controls for the block and the thread."""
    expect(launch, Launch, "simulate or run.launches")
    traced, steps_of = launch.trace.threads() or [(0, 0)], lru_cache(maxsize=4)(partial(Steps, launch))
    blocks = _index_control("block", {index for index, _ in traced}, block)
    threads = _index_control("thread", {index for _, index in traced}, thread)

    def draw(sheet: Sheet, now: Values) -> None:
        steps_of(now["block"], now["thread"]).draw(sheet, now["step"])

    controls = {"block": blocks, "thread": threads, "step": slider("step", 0, 0, 0)}
    return Explorer(controls, draw, ["step", "thread", "block"])


def _index_control(name: str, indices: set[Any], start: Any) -> Any:
    """Return a slider over blocks or threads, or a menu of them if they have several dimensions."""
    offered = indices if start is None else indices | {start}
    known = sorted(offered, key=lambda index: np.ravel(index)[::-1].tolist())  # x changes fastest.
    value = known[0] if start is None else start
    if isinstance(value, tuple):
        options = [(str(index), index) for index in known]
        return ipywidgets.Dropdown(options=options, value=value, description=name, **compact())
    return slider(name, value, known[0], known[-1])
