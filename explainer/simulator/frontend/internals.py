"""Everything that the simulator uses from numba's private API. Look here first if a new numba breaks it."""

# Other modules import numba's names from here, so many imports look unused.
# ruff: noqa: F401
# mypy: implicit-reexport

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

import numba.core.inline_closurecall  # One of the passes uses this module without importing it.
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
from numba.cuda.vectorizers import _CUDAGUFuncCallSteps as GUFuncCallSteps
from numba.np.numpy_support import as_dtype

try:
    from numba.cuda.core.errors import TypingError as CudaTypingError
except ImportError:  # Only numba-cuda has a TypingError of its own.
    CudaTypingError = errors.TypingError

# numba and numba-cuda have separate classes for bytecode that they cannot compile, such as an `import`.
BYTECODE_ERRORS = tuple(
    module.UnsupportedBytecodeError
    for module in map(sys.modules.get, ("numba.core.errors", "numba.cuda.core.errors", "numba.cuda.errors"))
    if module and hasattr(module, "UnsupportedBytecodeError")
)

# These steps of numba's compiler convert bytecode to numba's IR in SSA form, and then infer its types.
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


class ContextWithoutOverloads(typing.BaseContext):  # type: ignore[misc]
    """numba's typing rules without its `@overload`s, which compile for the CPU and allow what only a CPU can do."""

    def numba_type_of(self, value: Any) -> Any:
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
    # issubclass would take seconds in all: for an abstract class, each call searches all of numba's templates.
    return not OVERLOADS.isdisjoint(template.__mro__)


@contextmanager
def compiling() -> Iterator[None]:
    """Take numba's compiler lock and select a target, as its passes expect."""
    with global_compiler_lock, target_override("cpu"):
        yield


def new_state(function: Any, argument_types: tuple[Any, ...], return_type: Any, context: Any) -> Any:
    """Return the state that the passes work on. They leave `func_ir`, `typemap` and `return_type` in it."""
    state = compiler.StateDict(args=argument_types, return_type=return_type, typingctx=context)
    state.func_id = bytecode.FunctionIdentity.from_function(function)
    state.bc = bytecode.ByteCode(state.func_id)
    state.flags = compiler.Flags()
    state.flags.auto_parallel, state.flags.enable_ssa = ParallelOptions(False), True
    state.status = compiler._CompileStatus(False)
    # The passes read the rest, but need nothing real in it, because no code is generated.
    state.targetctx = SimpleNamespace(target=CPU, enable_nrt=False)
    state.parfor_diagnostics = SimpleNamespace(replaced_fns={})
    state.update(func_ir=None, typemap=None, calltypes=None, pipeline=None, lifted_from=None)
    state.update(lifted=(), locals={}, metadata={})
    return state


def run_passes(passes: Sequence[Any], state: Any) -> None:
    """Run some of numba's passes."""
    manager = PassManager("simulator")
    for compiler_pass in passes:
        manager.add_pass(compiler_pass)
    manager.finalize()
    manager.run(state)


@cache
def device_attribute_names() -> set[str]:
    """Return the names of a device's attributes, from numba's own list or from that of NVIDIA's bindings."""
    constants = getattr(driver, "enums", None) or driver.binding.CUdevice_attribute
    prefix = "CU_DEVICE_ATTRIBUTE_"
    return {name.removeprefix(prefix) for name in dir(constants) if name.startswith(prefix)}


def takes_new_types(dispatcher: Any) -> bool:
    """Return whether numba would compile a function for types that it has not seen."""
    return bool(getattr(dispatcher, "_can_compile", True))


def overloads_of(function: Any) -> list[Callable[..., Any]]:
    """Return the implementations that a user has registered with @overload or @register_jitable."""
    return [rule._overload_func for rule in _rules_for(function) if hasattr(rule, "_overload_func")]


def is_extension(value: Any) -> bool:
    """Return whether a user has taught numba to call this object, or to give it a type, with numba.extending."""
    modules = map(sys.modules.get, ("numba.core.typing.typeof", "numba.cuda.typing.typeof"))
    typers = [module.typeof_impl.dispatch(type(value)) for module in modules if module]
    if any(_package_of(typer) != "numba" for typer in typers):
        return True
    # numba has rules of its own for parts of the standard library, and some of those name no module.
    return _package_of(value) not in ("", *sys.stdlib_module_names) and bool(_rules_for(value))


def _rules_for(function: Any) -> list[Any]:
    """Return the typing rules that a user has registered for calls of an object, except those for the CPU only."""
    if _package_of(function) in ("numba", "numpy"):
        return []
    registries = [templates.builtin_registry]
    for module, name in (
        ("numba.cuda.typing.templates", "builtin_registry"),
        ("numba.cuda.cudadecl", "registry"),
    ):
        if registry := getattr(sys.modules.get(module), name, None):
            registries.append(registry)
    return [
        template
        for registry in dict.fromkeys(registries)
        for value, type_ in registry.globals
        if value is function
        for template in getattr(type_, "templates", ())
        if getattr(template, "metadata", {}).get("target") != "cpu"
    ]


def _package_of(value: Any) -> str:
    return (getattr(value, "__module__", None) or "").partition(".")[0]
