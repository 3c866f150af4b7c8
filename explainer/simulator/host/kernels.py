"""Kernels stay numba's own objects, so they still work on a GPU afterwards. Only their methods are replaced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from math import prod
from types import CellType
from typing import Any, NamedTuple

from numba import cuda, types

from explainer.base.tracebacks import is_our_error
from explainer.simulator.frontend import internals
from explainer.simulator.frontend.internals import missing_launch_config_msg, normalize_kernel_dimensions
from explainer.simulator.frontend.ir import Program
from explainer.simulator.frontend.names.table import context
from explainer.simulator.host.callers import caller
from explainer.simulator.host.launch import frozen_program, launch_in_runtime, reporting_errors
from explainer.simulator.host.placing import PlacedArguments
from explainer.simulator.host.resources import Configuration, cooperative_blocks
from explainer.simulator.host.runtime import report_not_checked
from explainer.simulator.host.streams import Stream
from explainer.simulator.host.unsupported import NotSimulated, not_simulated, note_numpy_integers

__tracebackhide__ = is_our_error
NUMBAS_JIT = cuda.jit
DISPATCHER: Any = type(NUMBAS_JIT(lambda: None))
FORALL_THREADS = 256
ABOUT_COMPILED_CODE = (
    "inspect_asm inspect_llvm inspect_sass inspect_sass_cfg inspect_types get_regs_per_thread get_const_mem_size "
    "get_shared_mem_per_block get_local_mem_per_thread get_max_threads_per_block"
)


class Overload(NamedTuple):
    """A function for one signature. Its program holds the globals as they were. A device function has none."""

    signature: Any
    program: Program | None

    @property
    def cooperative(self) -> bool:
        return self.program is not None and "grid barrier" in self.program.features

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        threads = prod(normalize_kernel_dimensions(1, blockdim)[1])
        return cooperative_blocks(self.program, threads, dynsmemsize)


def jit(func_or_sig: Any = None, device: bool = False, *more: Any, **options: Any) -> Any:
    """Return what cuda.jit does, with any signatures checked by the simulator and not compiled."""
    if options.get("link") or options.get("extensions"):
        raise NotSimulated("cuda.jit with link= or extensions=")
    is_list = isinstance(func_or_sig, list)
    signatures = func_or_sig if is_list else [func_or_sig] if internals.is_signature(func_or_sig) else []

    def decorate(function: Any) -> Any:
        kernel = NUMBAS_JIT(function, device, *more, **options)
        kernel.given_options = options
        _declare(kernel, signatures, device)
        kernel.has_one_signature = bool(signatures) and not is_list
        return kernel

    return decorate if signatures or func_or_sig is None else decorate(func_or_sig)


def _declare(kernel: Any, signatures: Sequence[Any], is_device: bool) -> None:
    function, declared = kernel.py_func, []
    for given, result in map(internals.normalize_signature, signatures):
        if not is_device and result not in (None, types.none):
            raise TypeError("CUDA kernel must have void return type.")
        if len(given) != function.__code__.co_argcount and not function.__defaults__:
            raise TypeError(
                f"{function.__name__} takes {function.__code__.co_argcount} arguments, and not {given}"
            )
        declared.append(internals.signature(result, *given))
    kernel.declared_signatures = declared
    with _bound_to_its_name(kernel) if declared else nullcontext():
        for signature in declared:
            (_compile_device if is_device else _compile)(kernel, signature)


@contextmanager
def _bound_to_its_name(kernel: Any) -> Iterator[None]:
    """A function that calls itself does so by a name that its decorator has yet to bind."""
    function, name = kernel.py_func, kernel.py_func.__name__
    cell = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)).get(name)
    if cell == CellType():
        cell.cell_contents = kernel
    is_unbound = name not in function.__globals__
    function.__globals__.setdefault(name, kernel)
    try:
        yield
    finally:
        if is_unbound:
            del function.__globals__[name]


def _overloads(kernel: Any) -> dict[tuple[Any, ...], Overload]:
    programs = vars(kernel).get("simulated_programs", {}).items()
    kernels = {
        given: Overload(internals.signature(types.none, *given), program) for given, program in programs
    }
    return {**vars(kernel).get("overloads", {}), **vars(kernel).get("simulated_functions", {}), **kernels}


def _compile(kernel: Any, signature: Any) -> Overload:
    given = tuple(internals.normalize_signature(signature)[0])
    with reporting_errors(kernel):
        frozen_program(kernel, given)
    return _overloads(kernel)[given]


def _compile_device(kernel: Any, signature: Any) -> None:
    with reporting_errors(kernel), context().session():
        typed = context().typed(kernel.py_func, signature.args, signature.return_type)
    vars(kernel).setdefault("simulated_functions", {})[signature.args] = Overload(typed.signature, None)


class Configured(NamedTuple):
    """`kernel[blocks, threads, stream, shared_bytes]`."""

    kernel: Any
    shape: Configuration
    stream: Any

    def __call__(self, *args: Any) -> None:
        if getattr(self.kernel, "targetoptions", {}).get("device"):
            raise RuntimeError("Cannot compile a device function as a kernel")
        launch_in_runtime(self.kernel, self.shape, args, self.stream)


def _configure(kernel: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> Configured:
    normalize_kernel_dimensions(griddim, blockdim)
    if not isinstance(stream, Stream) and stream not in (0, None):
        raise TypeError(
            f"the third place in kernel[...] is for a stream or 0, not {stream!r}; shared bytes go fourth"
        )
    for sizes in (griddim, blockdim):
        note_numpy_integers("a launch's size", *(sizes if isinstance(sizes, tuple | list) else [sizes]))
    if sharedmem < 0:
        raise ValueError(f"shared memory cannot be {sharedmem} bytes")
    return Configured(kernel, Configuration(griddim, blockdim, int(sharedmem)), stream)


def _subscript(kernel: Any, configuration: Any) -> Configured:
    if not isinstance(configuration, tuple | list) or len(configuration) not in (2, 3, 4):
        raise ValueError("must specify at least the griddim and blockdim")
    return _configure(kernel, *configuration)


def _call(kernel: Any, *args: Any, **options: Any) -> None:
    raise ValueError(missing_launch_config_msg)


def _forall(kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:
    if ntasks < 0:
        raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
    threads = tpb or FORALL_THREADS
    return (
        _configure(kernel, -(-ntasks // threads), threads, stream, sharedmem)
        if ntasks
        else lambda *args: None
    )


def _specialize(kernel: Any, *args: Any) -> Any:
    if kernel.specialized:
        raise RuntimeError("Dispatcher already specialized")
    with reporting_errors(kernel):
        given = PlacedArguments(kernel, args, copies_host_arrays=True).types
    known = vars(kernel).setdefault("simulated_specializations", {})
    if given not in known:
        known[given] = jit(given, **vars(kernel).get("given_options", {}))(kernel.py_func)
    return known[given]


class GufuncCall(internals.GUFuncCallSteps):  # type: ignore[misc]
    """One call of a gufunc. numba copies its host inputs to the device, and copies only the outputs back."""

    def launch_kernel(self, kernel: Any, nelem: int, args: Sequence[Any]) -> None:
        super().launch_kernel(kernel, nelem, args)
        function = kernel.py_func.__globals__["__core__"].py_func  # numba's kernel calls the user's function.
        changed = {
            number for program in kernel.simulated_programs.values() for number in program.changed_memories
        }
        for number, given in enumerate(self.inputs):
            if number in changed and not self.is_device_array(given):
                name, location = function.__code__.co_varnames[number], caller()
                text = (
                    f"whether the program needs what the gufunc {function.__name__} writes to its input {name}. "
                    f"On {location.with_code()} that is a host array, and numba copies only the outputs back. "
                    "To keep the changes, pass a device array"
                )
                report_not_checked(text, "gufunc-input", name, location)


METHODS: dict[str, Any] = {
    "__getitem__": _subscript,
    "__call__": _call,
    "configure": _configure,
    "forall": _forall,
    "compile": _compile,
    "specialize": _specialize,
    "specialized": property(lambda kernel: vars(kernel).get("has_one_signature", False)),
    "overloads": property(
        _overloads,
        lambda kernel, compiled: vars(kernel).update(overloads=compiled),
    ),
    **{
        name: not_simulated(f"a kernel's {name}, as nothing is compiled")
        for name in ABOUT_COMPILED_CODE.split()
    },
}
NAMES: dict[str, Any] = {"jit": jit, "vectorizers._CUDAGUFuncCallSteps": GufuncCall}
