"""Run a user's kernel in place of a plain one, and check its output before the next stage relies on it."""

from collections.abc import Iterator
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

from explainer.backends.device import Machine
from explainer.backends.stages import STAGES, Outputs
from explainer.base.report import CheckFailed, Finding, GpuOutOfMemory, InputError, Report
from explainer.kernels import Kernel, plain
from explainer.kernels.plain import Items, Plan, Scratch
from explainer.simulator import device_array


def run_checked(
    stage: str, kernel: Kernel, machine: Machine, blocks: int, threads: int, *arguments: Any
) -> None:
    """Run a user's kernel for a stage. Raise CheckFailed if it fails or its output is wrong."""
    parameters = list(signature(getattr(plain, stage).py_func).parameters)
    before = _download(machine, parameters, arguments)
    machine.unused_stages = [name for name in machine.unused_stages if name != stage]
    try:
        machine.run(kernel, blocks, threads, *arguments)
    except CheckFailed:
        findings: tuple[Finding, ...] = machine.launches[-1].findings
    except GpuOutOfMemory:
        raise
    except InputError as error:
        findings = (
            Finding("kernel-error", f"{error}. A kernel for this stage takes ({', '.join(parameters)})"),
        )
    except Exception as error:  # On a GPU, the compiler and the driver each have their own exceptions.
        findings = (Finding("kernel-error", f"{type(error).__name__}: {error}"),)
    else:
        outputs = STAGES[stage].expected_output(blocks, threads, **before)
        after = _download(machine, parameters, arguments)
        findings = tuple(_compare(outputs, dict(_named_arrays(before)), dict(_named_arrays(after))))
    title = f"Your {stage}, launched as [{blocks}, {threads}]"
    Report(title, findings, not_checked=("the stages after it",)).raise_if_failed()
    if machine.launches:  # Pictures find a launch by the name of its stage.
        machine.launches[-1] = replace(machine.launches[-1], kernel=stage)


def _download(machine: Machine, parameters: list[str], arguments: tuple[Any, ...]) -> dict[str, Any]:
    """Return a host copy of each argument, by the name of its parameter."""
    copies = dict(zip(parameters, arguments, strict=True))
    for name, argument in copies.items():
        if isinstance(argument, Plan | Scratch):
            copies[name] = type(argument)(*map(machine.download, argument))
        elif not isinstance(argument, Items | int):
            copies[name] = machine.download(argument)
    return copies


def _named_arrays(arguments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, argument in arguments.items():
        if isinstance(argument, Plan | Scratch):
            yield from ((f"{name}.{field}", array) for field, array in argument._asdict().items())
        elif isinstance(argument, np.ndarray):
            yield name, argument


def _compare(outputs: Outputs, before: Outputs, after: Outputs) -> Iterator[Finding]:
    """Yield the first wrong entry of each output, and then of each input that was changed."""
    for name in outputs | before:
        expected = outputs.get(name, before[name])
        wrong = np.argwhere(np.ma.filled(expected != after[name], False))
        if not len(wrong):
            continue
        index = tuple(wrong[0])
        element, found = f"{name}{wrong[0].tolist()}", after[name][index]
        more = f" (the first of {len(wrong):,} wrong entries)" if len(wrong) > 1 else ""
        if name not in outputs:
            yield Finding(
                "changed-input", f"your kernel changed {element}, but this stage may only read it{more}"
            )
        elif found == device_array(1, found.dtype).values[0]:  # It still holds the poison value.
            yield Finding(
                "wrong-value", f"{element} was never written, and should be {expected[index]}{more}"
            )
        else:
            yield Finding("wrong-value", f"{element}: expected {expected[index]}, found {found}{more}")
