"""A user's kernels in the place of plain ones. Each launch is held to its duty before the next relies on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from explainer.backends.machine import Machine, Stage
from explainer.base.report import CheckFailed, DeviceFull, Finding, InputError, Report
from explainer.kernels import Kernel, plain
from explainer.kernels.plain import Items, Plan, Scratch
from explainer.plan import Numbers, WorkPlan, exclusive_scan, probe
from explainer.simulator import device_array

Duty: TypeAlias = dict[str, tuple[Any, Any]]
"""For each array that a stage writes: which entries matter, and what they must hold."""
ALL = slice(None)


def stages(kernels: Mapping[str, Kernel], plan: WorkPlan) -> dict[Kernel, Stage]:
    """Return the stages that run these kernels on a plan."""
    return {getattr(plain, name): partial(_run, name, kernel, plan) for name, kernel in kernels.items()}


def _plan_rows(given: WorkPlan, blocks: int, threads: int, plan: Plan, work: Numbers) -> Duty:
    ranges = {
        f"plan.{name}": getattr(given, f"xy_{name}") for name in ("yz_start", "yz_end", "xz_start", "xz_end")
    }
    return {name: (ALL, values) for name, values in (ranges | {"work": given.work}).items()}


def _scan_tiles(
    given: WorkPlan, blocks: int, threads: int, values: Numbers, prefix: Numbers, _: Numbers
) -> Duty:
    tiles = np.pad(values, (0, blocks * threads - len(values))).reshape(blocks, threads)
    before = tiles.cumsum(axis=1) - tiles
    return {"prefix": (ALL, before.ravel()[: len(prefix)]), "tile_totals": (ALL, tiles.sum(axis=1))}


def _add_tile_offsets(given: WorkPlan, blocks: int, threads: int, prefix: Numbers, offsets: Numbers) -> Duty:
    return {"prefix": (ALL, prefix + offsets[np.arange(len(prefix)) // threads])}


def _count_hits(given: WorkPlan, blocks: int, threads: int, plan: Plan, items: Items, *_: Any) -> Duty:
    rows, z = given.candidates(np.arange(items.first, items.end))
    hits = np.flatnonzero(probe(given, rows, z))
    counts = np.bincount(hits // items.unit, minlength=blocks)
    slots = _slots(exclusive_scan(counts), items.unit)
    columns = given.xy.col0[rows[hits]], given.xy.col1[rows[hits]], z[hits]
    packed = {f"scratch.{axis}": (slots, column) for axis, column in zip("xyz", columns, strict=True)}
    return {"block_counts": (ALL, counts), **packed}


def _write_triangles(
    given: WorkPlan, blocks: int, threads: int, scratch: Scratch, unit: int, offsets: Numbers, _: Any
) -> Duty:
    return {"triangles": (ALL, np.column_stack([column[_slots(offsets, unit)] for column in scratch]))}


def _slots(offsets: Numbers, unit: int) -> Numbers:
    """Return the slot of scratch that holds each row of the output."""
    return np.arange(offsets[-1]) + np.repeat(
        np.arange(len(offsets) - 1) * unit - offsets[:-1], np.diff(offsets)
    )


DUTIES: dict[str, Callable[..., Duty]] = {
    "plan_rows": _plan_rows,
    "scan_tiles": _scan_tiles,
    "add_tile_offsets": _add_tile_offsets,
    "count_hits": _count_hits,
    "write_triangles": _write_triangles,
}


def _run(
    name: str, kernel: Kernel, plan: WorkPlan, machine: Machine, blocks: int, threads: int, *given: Any
) -> None:
    parameters = getattr(plain, name).py_func.__code__.co_varnames[: len(given)]
    before = [_on_the_host(machine, each) for each in given]
    machine.stages_run.add(name)
    try:
        machine.run(kernel, blocks, threads, *given)
    except CheckFailed:
        findings = machine.launches[-1].findings
    except DeviceFull:
        raise
    except InputError as error:
        findings = (Finding("kernel-error", f"{error}. The stage takes ({', '.join(parameters)})"),)
    except Exception as error:  # On a GPU, the compiler and the driver each fail in their own way.
        findings = (Finding("kernel-error", f"{type(error).__name__}: {error}"),)
    else:
        after = [_on_the_host(machine, each) for each in given]
        old, new = (dict(_arrays(parameters, each)) for each in (before, after))
        findings = tuple(_faults(DUTIES[name](plan, blocks, threads, *before), old, new))
    Report(
        f"Your {name}, launched as [{blocks}, {threads}]", findings, (), ("the stages after it",)
    ).raise_if_failed()
    if machine.launches:  # Pictures know a launch by its stage.
        machine.launches[-1] = replace(machine.launches[-1], kernel=name)


def _on_the_host(machine: Machine, argument: Any) -> Any:
    if isinstance(argument, Plan | Scratch):
        return type(argument)(*map(machine.download, argument))
    return argument if isinstance(argument, Items | int) else machine.download(argument)


def _arrays(names: tuple[str, ...], arguments: list[Any]) -> Iterator[tuple[str, Any]]:
    for name, argument in zip(names, arguments, strict=True):
        if isinstance(argument, Plan | Scratch):
            yield from ((f"{name}.{field}", array) for field, array in argument._asdict().items())
        elif isinstance(argument, np.ndarray):
            yield name, argument


def _faults(duty: Duty, before: dict[str, Any], after: dict[str, Any]) -> Iterator[Finding]:
    for name in dict.fromkeys([*duty, *after]):
        expected = (after if name in duty else before)[name].copy()
        if name in duty:
            expected[duty[name][0]] = duty[name][1]
        if len(wrong := np.argwhere(expected != after[name])):
            at, found = tuple(wrong[0].tolist()), after[name][tuple(wrong[0])]
            element = f"{name}[{', '.join(map(str, at))}]"
            more = f" (the first of {len(wrong):,} wrong entries)" if len(wrong) > 1 else ""
            if name not in duty:
                yield Finding("changed-input", f"{element} is not this stage's to write{more}")
            elif found == device_array(1, found.dtype).values[0]:
                yield Finding(
                    "wrong-value", f"{element} was never written, and should be {expected[at]}{more}"
                )
            else:
                yield Finding("wrong-value", f"{element}: expected {expected[at]}, found {found}{more}")
