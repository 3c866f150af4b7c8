"""Treat each of PyTorch's operators as work on the current stream, which reads some tensors and writes others.

The operator itself runs at once, on the CPU. The runtime checks it against other streams as it would a kernel.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import _get_current_function_mode
from torch.utils._python_dispatch import TorchDispatchMode

from explainer.simulator.checks.footprint import spans_of
from explainer.simulator.host import runtime, torch_memory
from explainer.simulator.host.callers import caller
from explainer.simulator.host.regions import bytes_at
from explainer.simulator.host.stream_races import THE_HOST
from explainer.simulator.host.torch_memory import is_on_device, is_pinned, storage_of, tensors_in
from explainer.simulator.host.torch_streams import current_handle
from explainer.simulator.host.work import Work

EMPTY = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
# Like views, these use no element of any tensor.
USE_NOTHING = (*EMPTY, "_unsafe_view", "is_same_size", "is_set_to", "_has_compatible_shallow_copy_type")
# These use only the elements of their first argument that an index picks, so that argument is not checked.
INDEXING = ("index", "_index_put", "gather", "scatter", "take", "put", "embedding", "masked_")
# torch's tags say which results the host must wait for. It also waits for these operators, which have no such tag.
ALSO_WAIT = ("is_nonzero", "_linalg_check_errors")
WAITING_TAGS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


class OperatorMode(TorchDispatchMode):  # type: ignore[misc]
    """Sees torch's operators, including those of the backward pass."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator would import dynamo, which takes seconds.

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = _run(operator, args, options or {})
            # The gradient of an output that was not used is made from no tensor, and by no call of the program's.
            is_backward = getattr(_get_current_function_mode(), "is_backward", False)
            if is_backward and operator is torch.ops.aten.zeros.default:
                torch_memory.mark(storage_of(result))
        return result


def read_on_host(tensor: Any) -> None:
    """Let the host read a tensor. For one on the device, it first waits for the current stream."""
    if is_on_device(tensor):
        with runtime.current().work("a copy", current_handle(), is_awaited=True) as work:
            _use(work, "read", [tensor])
    elif is_pinned(tensor):
        with _host_work() as work:
            _use(work, "read", [tensor])


def fill_on_device(name: str, tensor: Any) -> None:
    """Queue the work of a function such as `torch.zeros`, which writes a new tensor."""
    with runtime.current().work(f"torch's {name}", current_handle()) as work:
        _use(work, "write", [tensor])


def _run(operator: Any, args: Any, options: dict[str, Any]) -> Any:
    given, name = tensors_in(args, options), operator.overloadpacket.__name__
    uses_device = any(map(is_on_device, given))
    if not uses_device and not any(map(is_pinned, given)):
        return operator(*args, **options)
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    if is_view or name in USE_NOTHING or operator.namespace != "aten":
        result = operator(*args, **options)
        if uses_device:
            torch_memory.mark_results(result, given)
        return result
    read, written = _read_and_written(operator, args, options)
    if uses_device:
        operation = "a copy" if name == "copy_" else f"torch's {name}"
        context = runtime.current().work(operation, current_handle(), *_waiting(operator, args, options))
    else:
        context = _host_work()
    with context as work:
        _use(work, "read", read)
        _use(work, "write", filter(is_pinned, written))  # The runtime must first see what these hold.
        result = operator(*args, **options)
        if uses_device:  # Only now are the sizes of the outputs known.
            _use(work, "write", [*filter(is_on_device, written), *torch_memory.mark_results(result, given)])
    return result


def _read_and_written(operator: Any, args: Any, options: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """Return the arguments whose elements an operator only reads, and those that it writes."""
    name = operator.overloadpacket.__name__
    uses_only_shape = name.endswith("_like") or name.startswith("new_")
    read: list[Any] = []
    written: list[Any] = []
    for position, parameter in enumerate(operator._schema.arguments):
        if position == 0 and (uses_only_shape or name.startswith(INDEXING)):
            continue
        value = args[position] if position < len(args) else options.get(parameter.name)
        is_written = parameter.alias_info and parameter.alias_info.is_write
        (written if is_written else read).extend(tensors_in(value))
    return read, written


def _waiting(operator: Any, args: Any, options: dict[str, Any]) -> tuple[bool, bool]:
    """Return whether the host waits for an operator on the device, and whether CUDA promises that it does."""
    name = operator.overloadpacket.__name__
    if name == "copy_":
        return _waiting_for_copy(*args, **options)
    if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
        # The host must count a mask's elements, and copy indices that are on the CPU.
        return any(
            index.dtype == torch.bool or not is_on_device(index) for index in tensors_in(args[1])
        ), True
    return name in ALSO_WAIT or any(tag in operator.tags for tag in WAITING_TAGS), True


def _waiting_for_copy(target: Any, source: Any, non_blocking: bool = False) -> tuple[bool, bool]:
    if is_on_device(target) and is_on_device(source):
        return False, True
    if not non_blocking or is_on_device(target) or is_pinned(target):
        return not non_blocking, True
    # The target is pageable. The runtime watches how long this array lives, and never reads it.
    storage = storage_of(target)
    stand_in = bytes_at(target.data_ptr(), 1, None)
    stand_in = vars(storage).setdefault("copy_targets", {}).setdefault(target.data_ptr(), stand_in)
    with runtime.current().cuda_call() as device:
        device.add_pageable_copy(caller(), stand_in)
    return True, False


@contextmanager
def _host_work() -> Iterator[Work]:
    current = runtime.current()
    with current.host_access() as device:
        yield Work(device, current.settings.ignore, THE_HOST, None)


def _use(work: Work, kind: str, tensors: Iterable[Any]) -> None:
    """Tell the runtime that some work reads or writes all of each tensor. Pageable tensors cannot race."""
    for tensor in tensors:
        if not (is_on_device(tensor) or is_pinned(tensor)) or tensor.is_nested or not tensor.numel():
            continue
        region, values = torch_memory.region_of(tensor), torch_memory.values_of(tensor)
        name = "a pinned tensor" if is_pinned(tensor) else "a cuda tensor"
        if work.begin(region, values, name):
            work.use(region, kind, spans_of(_in_memory_order(values)) - region.start, values, name)


def _in_memory_order(values: Any) -> Any:
    """Return a view of the same bytes that is contiguous if it can be, since its spans are then quick to find."""
    without_repeats = values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
    return without_repeats.transpose(sorted(range(values.ndim), key=lambda axis: -values.strides[axis]))
