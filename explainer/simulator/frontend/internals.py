"""All that the simulator takes from numba and that numba does not promise. Look here first after an upgrade."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

import numba.core.inline_closurecall  # noqa: F401  (A pass needs it to have been imported.)
from numba.core import bytecode, compiler, errors, ir, typed_passes, types, typing, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.cpu import ParallelOptions
from numba.core.registry import CPUDispatcher
from numba.core.sigutils import is_signature, normalize_signature
from numba.core.target_extension import CPU, target_override
from numba.core.typing import cmathdecl, enumdecl, npydecl, signature, templates
from numba.core.typing.npydecl import parse_dtype
from numba.core.utils import OPERATORS_TO_BUILTINS
from numba.cuda.api_util import prepare_shape_strides_dtype
from numba.cuda.args import ArgHint, In, Out
from numba.cuda.cudadrv import driver, dummyarray
from numba.cuda.errors import missing_launch_config_msg, normalize_kernel_dimensions
from numba.np.numpy_support import as_dtype

try:
    from numba.cuda.core.errors import TypingError as CudaTypingError
except ImportError:  # Only numba-cuda has one of its own.
    CudaTypingError = errors.TypingError

__all__ = [
    "OPERATORS_TO_BUILTINS", "ArgHint", "CPUDispatcher", "CudaTypingError", "In", "Out", "as_dtype",
    "compute_cfg_from_blocks", "driver", "dummyarray", "errors", "ir", "is_signature", "missing_launch_config_msg",
    "normalize_kernel_dimensions", "normalize_signature", "parse_dtype", "prepare_shape_strides_dtype", "signature",
]  # fmt: skip

UNTYPED_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.ReconstructSSA,
)
TYPED_PASSES = (typed_passes.NopythonTypeInference,)
OVERLOADS = {templates._OverloadFunctionTemplate, templates._OverloadAttributeTemplate}
PlainContext = typing.BaseContext


class ContextWithoutOverloads(typing.BaseContext):  # type: ignore[misc]
    """numba's rules for operators, tuples and arrays. Its `@overload`s compile when typed, so they are left out."""

    def rule_for(self, value: Any) -> Any:
        """Return numba's own type for a function, or None."""
        return self._lookup_global(value)

    def load_additional_registries(self) -> None:
        numbers = templates.Registry()
        npydecl.register_number_classes(numbers.register_global)
        for registry in (cmathdecl.registry, enumdecl.registry, numbers):
            self.install_registry(registry)

    def insert_function(self, template: Any) -> None:
        if not _is_overload(type(template)):
            super().insert_function(template)

    def insert_attributes(self, template: Any) -> None:
        if not _is_overload(type(template)):
            super().insert_attributes(template)

    def _insert_global(self, value: Any, type_: Any) -> None:
        if not isinstance(type_, types.Function):
            super()._insert_global(value, type_)
        elif kept := tuple(template for template in type_.templates if not _is_overload(template)):
            super()._insert_global(value, types.Function(kept))


def _is_overload(template: type) -> bool:
    # issubclass of an abstract class walks all of numba's templates for each one, which takes seconds.
    return not OVERLOADS.isdisjoint(template.__mro__)


@contextmanager
def compiling() -> Iterator[None]:
    """Hold what numba's passes expect to be held."""
    with global_compiler_lock, target_override("cpu"):
        yield


def new_state(function: Any, arguments: tuple[Any, ...], result: Any, context: Any) -> Any:
    """Return what the passes work on. They leave `func_ir`, `typemap` and `return_type` in it."""
    flags = compiler.Flags()
    flags.auto_parallel, flags.enable_ssa = ParallelOptions(False), True
    identity = bytecode.FunctionIdentity.from_function(function)
    return compiler.StateDict(
        func_id=identity, bc=bytecode.ByteCode(identity), args=arguments, return_type=result, flags=flags,
        typingctx=context, targetctx=SimpleNamespace(target=CPU, enable_nrt=False),
        status=compiler._CompileStatus(False), parfor_diagnostics=SimpleNamespace(replaced_fns={}),
        func_ir=None, typemap=None, calltypes=None, pipeline=None, lifted_from=None, lifted=(), locals={}, metadata={},
    )  # fmt: skip


def run_passes(passes: Sequence[Any], state: Any) -> None:
    """Run some of numba's passes."""
    manager = PassManager("simulator")
    for each in passes:
        manager.add_pass(each)
    manager.finalize()
    manager.run(state)


@cache
def device_attribute_names() -> set[str]:
    """Return the attributes that a device has, by stock numba's list or else by that of NVIDIA's bindings."""
    known = getattr(driver, "enums", None) or driver.binding.CUdevice_attribute
    return {
        name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        for name in dir(known)
        if name.startswith("CU_DEVICE_ATTRIBUTE_")
    }


def takes_new_types(dispatcher: Any) -> bool:
    """Return whether numba would compile a function for types that it has not seen."""
    return bool(getattr(dispatcher, "_can_compile", True))


def overloads_of(function: Any) -> list[Callable[..., Any]]:
    """Return what users have registered for a function with @overload or @register_jitable."""
    if (function.__module__ or "").partition(".")[0] in ("numba", "numpy"):
        return []
    registries = [templates, sys.modules.get("numba.cuda.typing.templates", templates)]
    return [
        template._overload_func
        for module in dict.fromkeys(registries)
        for value, type_ in module.builtin_registry.globals
        if value is function
        for template in type_.templates
        if hasattr(template, "_overload_func") and template.metadata.get("target") != "cpu"
    ]
