"""Put the simulated runtime in numba.cuda's place, and take it out again."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest.mock import patch

from numba import cuda

from explainer.simulator.host import arrays, children, devices, host_arrays, kernels, streams
from explainer.simulator.host.imports import Imports
from explainer.simulator.host.runtime import OPEN, Runtime
from explainer.simulator.host.unsupported import not_simulated

MISSING = "declare_device from_cuda_array_interface open_ipc_array set_memory_manager"
NAMES = devices.NAMES | streams.NAMES | arrays.NAMES | host_arrays.NAMES | kernels.NAMES
NAMES |= {"IS_STAND_IN": True} | {name: not_simulated(f"cuda.{name}") for name in MISSING.split()}


_SWITCHING, _UNDO = threading.Lock(), ExitStack()


@contextmanager
def switched_on(runtime: Runtime) -> Iterator[Runtime]:
    """Send this thread's CUDA calls to a runtime. numba.cuda's names stay replaced while any runtime is open."""
    with _SWITCHING:
        if not OPEN:
            with ExitStack() as undo:
                _replace_names(undo)
                for name, method in kernels.METHODS.items():
                    undo.enter_context(patch.object(kernels.DISPATCHER, name, method, create=True))
                undo.enter_context(
                    patch.object(threading.Thread, "start", _noting_the_starter(threading.Thread.start))
                )
                children.note_other_children(undo)
                _UNDO.push(undo.pop_all())
                Imports(_UNDO)
        OPEN.append(runtime)
    try:
        yield runtime
    finally:
        try:
            runtime.finish()
        finally:
            _switch_off(runtime)


def _switch_off(runtime: Runtime) -> None:
    if runtime.children:
        runtime.children.close()
    with _SWITCHING:
        OPEN.remove(runtime)
        if not OPEN:
            _UNDO.close()


def _noting_the_starter(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    """A worker's launches belong to the runtime of the thread that started it."""

    def noting(thread: threading.Thread) -> None:
        vars(thread)["started_by"] = threading.current_thread()
        start(thread)

    return noting


def _replace_names(undo: ExitStack) -> None:
    """Names are replaced wherever they were imported to, so numba's own host code uses the simulated runtime too."""
    with suppress(ImportError):  # numba's simulator lacks what it needs.
        import_module("numba.cuda.kernels.transpose")
    pairs = []
    for name, ours in NAMES.items():
        numbas = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), cuda)
        if numbas is not None:
            pairs.append((numbas, ours))
        elif "." not in name:
            undo.enter_context(patch.object(cuda, name, ours, create=True))
    _rebind({id(numbas): ours for numbas, ours in pairs})
    undo.callback(_rebind, {id(ours): numbas for numbas, ours in pairs})


def _rebind(replacements: dict[int, Any]) -> None:
    for module_name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and not module_name.startswith(__package__):
            names = object.__getattribute__(module, "__dict__")  # A lazy module would load at the usual way.
            names.update(
                {
                    name: replacements[id(value)]
                    for name, value in list(names.items())
                    if id(value) in replacements
                }
            )
