"""Explorers of a simulated launch."""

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
    Line 2: thread 0 writes values[4].
    """
    verdict = ""
    if isinstance(launch, Report) and hasattr(launch, "launch"):  # An exercise's, which has one of its cases.
        report, launch = launch, launch.launch
        if launch is None or not launch.lines:
            raise InputError(f"there is no launch to step through.\n{report!r}")
        verdict = "".join(f"{each.message}\n" for each in report.findings[:1] if launch.ok)
        verdict = f"{report.title}: {verdict or 'ok. This is one of its cases. '}" if launch.ok else ""
    expect(launch, Launch, "simulate, run.launches or an exercise")
    grid, stop = launch.grid, launch.recording.first_breakpoint
    found = (finding.block for finding in launch.findings if finding.block is not None)
    if block is None:
        block = next(found, 0) if stop is None else grid.indices_of(stop)[0]
    elif isinstance(block, tuple) and len(block) == len(grid.blocks):
        block = tuple(
            whole_number("block", one, 0, most - 1) for one, most in zip(block, grid.blocks, strict=True)
        )
    else:
        block = whole_number("block", block, 0, prod(grid.blocks) - 1)
    number, stepping = grid.number(block) >> grid.shift, lru_cache(maxsize=2)(partial(Stepping, launch))
    near = page_of(number, LONGEST_MENU, prod(grid.blocks)) if grid.blocks[1:] else (0, grid.blocks[0] - 1)
    controls = {
        "block": index_control(
            "block",
            {grid.indices_of(each << grid.shift)[0] for each in near},
            grid.indices_of(grid.number(block))[0],
        ),
        "step": slider("step", 0, 0, 0),
        "thread": index_control(
            "thread", {grid.indices_of(each)[1] for each in range(grid.block_size)}, None
        ),
    }

    def of(block: Any) -> Stepping:
        shown = stepping(grid.number(block) >> grid.shift)
        if not shown.steps:
            raise InputError(f"block {block} never started, since the launch was stopped")
        return shown

    def reconcile(changed: str) -> None:
        if changed in ("", "block"):
            shown = of(controls["block"].value)
            controls["step"].max = len(shown.steps) - 1
            controls["step"].value = shown.opening
            controls["thread"].value = grid.indices_of(shown.thread_at(shown.opening))[1]

    def draw(sheet: Sheet, now: Values) -> None:
        of(now["block"]).draw(sheet, now["step"], grid.number(0, now["thread"]))
        sheet.caption = verdict + sheet.caption

    return Explorer(controls, draw, ["step", "thread"], reconcile)


def explore_trace(launch: Launch, block: Any = None, thread: Any = None) -> Explorer:
    """Return one thread's steps, to point at and click, with controls for the block and the thread."""
    expect(launch, Launch, "simulate or run.launches")
    traced, steps_of = launch.trace.threads() or [(0, 0)], lru_cache(maxsize=4)(partial(Steps, launch))
    blocks = index_control("block", {each for each, _ in traced}, block)
    threads = index_control("thread", {each for _, each in traced}, thread)

    def draw(sheet: Sheet, now: Values) -> None:
        steps_of(now["block"], now["thread"]).draw(sheet, now["step"])

    controls = {"block": blocks, "thread": threads, "step": slider("step", 0, 0, 0)}
    return Explorer(controls, draw, ["step", "thread", "block"])


def index_control(name: str, indices: set[Any], start: Any) -> Any:
    """Return a slider over blocks or threads, or a menu of them if they have several dimensions."""
    known = sorted(
        indices if start is None else indices | {start}, key=lambda each: np.ravel(each)[::-1].tolist()
    )
    value = known[0] if start is None else start
    if isinstance(value, tuple):
        options = [(str(each), each) for each in known]
        return ipywidgets.Dropdown(options=options, value=value, description=name, **compact())
    return slider(name, value, known[0], known[-1])
