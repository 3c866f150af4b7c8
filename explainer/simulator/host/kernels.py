"""Kernels stay numba's own objects, so they still work on a card afterwards. Only their methods are replaced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from math import prod
from types import CellType
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.core import sigutils, types, typing
from numba.cuda.args import ArgHint, In, Out
from numba.cuda.errors import missing_launch_config_msg, normalize_kernel_dimensions

from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.names.table import context
from explainer.simulator.frontend.program import Program
from explainer.simulator.frontend.refusals import Refused, Unsupported
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host import host_arrays, launch
from explainer.simulator.host.arrays import DeviceNDArray, DeviceRecord, to_device
from explainer.simulator.host.devices import Device, Stream
from explainer.simulator.host.errors import INVALID_VALUE, CudaAPIError, Lacking, TypingError, lacking
from explainer.simulator.host.sessions import SESSIONS, announce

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

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        threads = prod(normalize_kernel_dimensions(1, blockdim)[1])
        return int(Device.MULTIPROCESSOR_COUNT * (Device.MAX_THREADS_PER_MULTI_PROCESSOR // threads))


def jit(func_or_sig: Any = None, device: bool = False, *more: Any, **options: Any) -> Any:
    """Return what cuda.jit does, with any signatures checked by the simulator and not compiled."""
    if options.get("link") or options.get("extensions"):
        raise Lacking("cuda.jit with link= or extensions=")
    is_list = isinstance(func_or_sig, list)
    signatures = func_or_sig if is_list else [func_or_sig] if sigutils.is_signature(func_or_sig) else []

    def decorate(function: Any) -> Any:
        kernel = NUMBAS_JIT(function, device, *more, **options)
        kernel.is_debugged = bool(options.get("debug"))
        _declare(kernel, signatures, device)
        kernel.has_one_signature = bool(signatures) and not is_list
        return kernel

    return decorate if signatures or func_or_sig is None else decorate(func_or_sig)


def _declare(kernel: Any, signatures: Sequence[Any], is_device: bool) -> None:
    function, declared = kernel.py_func, []
    for kinds, result in map(sigutils.normalize_signature, signatures):
        if not is_device and result not in (None, types.none):
            raise TypeError("CUDA kernel must have void return type.")
        if len(kinds) != function.__code__.co_argcount and not function.__defaults__:
            raise TypeError(
                f"{function.__name__} takes {function.__code__.co_argcount} arguments, and not {kinds}"
            )
        declared.append(typing.signature(result, *kinds))
    kernel.declared_signatures = declared
    with _knowing_itself(kernel) if declared else nullcontext():
        for signature in declared:
            (_compile_device if is_device else _compile)(kernel, signature)


@contextmanager
def _knowing_itself(kernel: Any) -> Iterator[None]:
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


@contextmanager
def _refusing(kernel: Any, shape: launch.Shape | None = None) -> Iterator[None]:
    """Report what numba would refuse, and raise as it does."""
    try:
        yield
    except Unsupported as missing:
        raise missing.as_input_error() from None
    except Refused as refusal:
        report = launch.refused(kernel.py_func.__name__, shape, refusal)
        announce(report, was_raised=True)
        raise TypingError(report.findings[0].message, highlighting=False) from None


def _overloads(kernel: Any) -> dict[tuple[Any, ...], Overload]:
    simulated: dict[tuple[Any, ...], Overload] = vars(kernel).setdefault("simulated_overloads", {})
    return simulated


def _compile(kernel: Any, signature: Any, shape: launch.Shape | None = None) -> Overload:
    kinds = tuple(sigutils.normalize_signature(signature)[0])
    known = _overloads(kernel).get(kinds)
    if known is None or known.program is None:
        with _refusing(kernel, shape):
            known = Overload(typing.signature(types.none, *kinds), translate(kernel.py_func, kinds))
        _overloads(kernel)[kinds] = known
    return known


def _compile_device(kernel: Any, signature: Any) -> None:
    with _refusing(kernel), context().session():
        typed = context().typed(kernel.py_func, signature.args, signature.return_type)
    _overloads(kernel)[signature.args] = Overload(typed.signature, None)


class Configured(NamedTuple):
    """`kernel[blocks, threads, stream, shared_bytes]`."""

    kernel: Any
    shape: launch.Shape
    stream: Any

    def __call__(self, *args: Any) -> None:
        kernel, shape, settings = self.kernel, self.shape, SESSIONS[-1].settings
        if getattr(kernel, "targetoptions", {}).get("device"):
            raise RuntimeError("Cannot compile a device function as a kernel")
        copies: list[tuple[Any, Any]] = []
        named, kinds = _prepare(kernel, args, copies, shape)
        program = _compile(kernel, kinds, shape).program
        assert program is not None
        report, raised = launch.run(
            kernel.py_func.__name__, program, shape, arguments.bind(named, kinds), settings
        )
        if isinstance(self.stream, Stream) and not self.stream.is_default:
            report = replace(
                report, not_checked=(*report.not_checked, "the order of work on different streams")
            )
        if report.findings and report.findings[0].kind == "invalid-launch":
            raised = CudaAPIError(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: {report.findings[0].message}")
        elif not vars(kernel).get("is_debugged", getattr(kernel, "targetoptions", {}).get("debug")):
            raised = None
        announce(report, was_raised=raised is not None)
        if raised:
            raise raised
        for copy, host in copies:
            for part in host.dtype.names or [...]:
                host[part] = copy.gpu_data.values[part]


def _prepare(
    kernel: Any, args: Sequence[Any], copies: list[Any], shape: launch.Shape | None
) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Return the arguments by name, as the simulator takes them, and their types."""
    function = kernel.py_func
    try:
        named = arguments.by_name(function, args)
    except ValueError as error:
        raise TypeError(str(error)) from None
    pairs = {name: _on_device(name, value, copies, kernel) for name, value in named.items()}
    with _refusing(kernel, shape):
        kinds = functions.declared_for(kernel, tuple(kind for _, kind in pairs.values()))
    return {name: value for name, (value, _) in pairs.items()}, kinds


def _on_device(name: str, value: Any, copies: list[Any], kernel: Any) -> tuple[Any, Any]:
    """Return an argument and its type. A host array is copied, and noted in `copies` if it is to be copied back."""
    hint, value = (type(value), value.value) if isinstance(value, ArgHint) else (None, value)
    if isinstance(value, tuple):
        parts = [_on_device(name, part, copies, kernel) for part in value]
        values, owner = [part for part, _ in parts], type(value) if hasattr(value, "_fields") else None
        return owner(*values) if owner else tuple(values), types.BaseTuple.from_types(
            [kind for _, kind in parts], owner
        )
    if isinstance(value, np.ndarray) and (buffer := host_arrays.in_place(value)) is not None:
        value = buffer
    elif isinstance(value, np.ndarray | np.void) or hasattr(value, "__cuda_array_interface__"):
        host, value = value, to_device(value, copy=hint is not Out)
        is_writeable = isinstance(host, np.void) or host.flags.writeable
        host_arrays.mark_unwritten(value, host)
        if is_writeable and hint is not In:
            copies.append((value, host))
        value.gpu_data.values.flags.writeable = is_writeable or bool(functions.declared_signatures(kernel))
    if isinstance(value, DeviceRecord):
        return value.gpu_data, value._numba_type_
    value = value.gpu_data if isinstance(value, DeviceNDArray) else value
    with _refusing(kernel):
        return value, arguments.type_of(name, value)


def _configure(kernel: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> Configured:
    normalize_kernel_dimensions(griddim, blockdim)
    if not isinstance(stream, Stream) and stream not in (0, None):
        raise TypeError(
            f"the third place in kernel[...] is for a stream or 0, not {stream!r}; shared bytes go fourth"
        )
    if sharedmem < 0:
        raise ValueError(f"shared memory cannot be {sharedmem} bytes")
    return Configured(kernel, launch.Shape(griddim, blockdim, int(sharedmem)), stream)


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
    kinds = _prepare(kernel, args, [], None)[1]
    known = vars(kernel).setdefault("simulated_specializations", {})
    if kinds not in known:
        known[kinds] = jit(kinds, debug=vars(kernel).get("is_debugged"))(kernel.py_func)
    return known[kinds]


METHODS: dict[str, Any] = {
    "__getitem__": _subscript,
    "__call__": _call,
    "configure": _configure,
    "forall": _forall,
    "compile": _compile,
    "specialize": _specialize,
    "specialized": property(lambda kernel: vars(kernel).get("has_one_signature", False)),
    "overloads": property(
        lambda kernel: vars(kernel).get("overloads", {}) | _overloads(kernel),
        lambda kernel, compiled: vars(kernel).update(overloads=compiled),
    ),
    **{name: lacking(f"a kernel's {name}, as nothing is compiled") for name in ABOUT_COMPILED_CODE.split()},
}
NAMES: dict[str, Any] = {"jit": jit}
