"""React when a program imports PyTorch, CuPy or the successor of numba-cuda. This file imports none of them."""

import sys
from contextlib import ExitStack
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from explainer.simulator.host.callers import frames, is_users
from explainer.simulator.host.runtime import report_not_checked

SUCCESSOR = "numba_cuda_mlir"
TYPED_BY_NUMBA = (
    f"{SUCCESSOR}'s own types: its kernels were typed by numba's rules, which differ in places, as for floor"
)
NO_CUPY = "whatever the program does with CuPy, which the simulator does not support"


class Imports:
    """A finder and loader of modules, which stands before Python's own until `undo` closes."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        if "torch" in sys.modules:
            self._offer_tensors()
        hidden = self._take_out_the_successor()
        sys.meta_path.insert(0, self)
        undo.callback(sys.modules.update, hidden)
        undo.callback(self._take_out_the_successor)
        undo.callback(sys.meta_path.remove, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("torch", "cupy", SUCCESSOR) or name.startswith(("torch.", "cupy.")):
            return None
        outside = (frame for frame in frames() if frame.f_globals.get("__name__") != __name__)
        importer = next(frame for frame in outside if "_bootstrap" not in frame.f_code.co_filename)
        if importer.f_globals.get("__name__") == "importlib.util":
            return None  # A program that asks what is installed picks its backend by the answer.
        if name == "cupy" and is_users(importer):
            report_not_checked(NO_CUPY, "other-library", "cupy")
        if name == "torch" and (spec := PathFinder.find_spec(name)):
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_offer(module: ModuleType) -> None:
                execute(module)
                self._offer_tensors()

            loader.exec_module = execute_and_offer
            return spec
        return ModuleSpec(name, self, is_package=True) if name.startswith(SUCCESSOR) else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Make `numba_cuda_mlir.cuda` stand for `numba.cuda`, and so on."""
        numbas = import_module(module.__name__.replace(".numba_cuda", "").replace(SUCCESSOR, "numba"))
        if module.__name__ == SUCCESSOR:
            report_not_checked(TYPED_BY_NUMBA, "other-library", SUCCESSOR)
        if module.__name__ in (SUCCESSOR, f"{SUCCESSOR}.numba_cuda"):
            vars(module)["__getattr__"] = lambda name: getattr(numbas, name)
        else:
            sys.modules[module.__name__] = numbas

    def _offer_tensors(self) -> None:
        import_module("explainer.simulator.host.torch_cuda").install(self._undo)

    def _take_out_the_successor(self) -> dict[str, ModuleType]:
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == SUCCESSOR
        }
