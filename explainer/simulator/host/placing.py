"""Put a launch's arguments where the kernel can reach them, and copy the results back afterwards."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.advice.transfers import Transfer
from explainer.simulator.buffers import Buffer
from explainer.simulator.checks.cost import Cost
from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.internals import ArgHint, In, Out
from explainer.simulator.host import copies
from explainer.simulator.host.arrays import DeviceNDArray, DeviceRecord, on_device, to_device


class PlacedArguments:
    """The arguments by name, and their types. numba `copies_host_arrays` there and back; `simulate` does not."""

    def __init__(self, kernel: Any, given: Sequence[Any], copies_host_arrays: bool, stream: Any = 0) -> None:
        self._kernel, self._copies_host_arrays, self._stream = kernel, copies_host_arrays, stream
        self.uses_host_memory = False
        self._copies: list[tuple[DeviceNDArray, Any]] = []
        self._transfers: list[tuple[Transfer, Buffer]] = []
        try:
            named = arguments.by_name(functions.python_function(kernel), given)
        except InputError as error:
            raise (TypeError(str(error)) if copies_host_arrays else error) from None
        pairs = {name: self._place(name, value) for name, value in named.items()}
        self.named = {name: value for name, (value, _) in pairs.items()}
        self.types = functions.declared_for(kernel, tuple(type_ for _, type_ in pairs.values()))

    def copy_back(self) -> None:
        """Give the host's arrays what the kernel left in their copies."""
        for copy, host in self._copies:
            if isinstance(host, np.ndarray):
                copies.to_host(copy.gpu_data, host, self._stream)
            for part in (host.dtype.names or ()) if isinstance(host, np.void) else ():
                host[part] = copy.gpu_data.values[part]

    def transfers(self, cost: Cost) -> tuple[Transfer, ...]:
        """After the launch, return the arguments that were copied from the host for it."""
        transfers = []
        for transfer, buffer in self._transfers:
            # Each field of an array of structs has a cost of its own.
            parts = [cost[name] for name in cost if f"{name}.".startswith(f"{transfer.name}.")]
            is_written = any(part.stores or part.atomics for part in parts)
            transfers.append(
                transfer._replace(new_checksum=crc32(buffer.data.data)) if is_written else transfer
            )
        return tuple(transfers)

    def _note_transfer(self, name: str, array: DeviceNDArray) -> None:
        if origin := vars(array).pop("copied_from", None):
            data, is_copied_back = array.gpu_data.data, any(copy is array for copy, _ in self._copies)
            location, host_address = origin
            transfer = Transfer(name, location, host_address, len(data), crc32(data.data), is_copied_back)
            self._transfers.append((transfer, array.gpu_data))

    def _place(self, name: str, value: Any) -> tuple[Any, Any]:
        hint, value = (type(value), value.value) if isinstance(value, ArgHint) else (None, value)
        if isinstance(value, tuple):
            parts = [self._place(*part) for part in arguments.parts(name, value)]
            values, types = [part for part, _ in parts], [type_ for _, type_ in parts]
            named_tuple = type(value) if hasattr(value, "_fields") else None
            return named_tuple(*values) if named_tuple else tuple(values), arguments.tuple_type(
                types, named_tuple
            )
        if (array := on_device(value)) is not None:
            value = array
            self.uses_host_memory |= array.gpu_data.region.kind != "device"
            array.gpu_data.region.notice_writes(array.gpu_data.values)
        elif type(value).__module__.partition(".")[0] == "torch" and self._copies_host_arrays:
            raise TypeError(
                f"argument {name} is a tensor on the CPU, which a kernel cannot reach. Move it with .cuda()"
            )
        elif self._copies_host_arrays and (
            isinstance(value, np.ndarray | np.void) or hasattr(value, "__cuda_array_interface__")
        ):
            value = self._copy(value, hint)
        if isinstance(value, DeviceNDArray):
            self._note_transfer(name, value)
        if isinstance(value, DeviceRecord):
            return value.gpu_data, value._numba_type_
        value = value.gpu_data if isinstance(value, DeviceNDArray) else value
        return value, arguments.type_of(name, value)

    def _copy(self, host: Any, hint: Any) -> DeviceNDArray:
        copy = to_device(host, self._stream, copy=hint is not Out)
        is_writeable = isinstance(host, np.void) or host.flags.writeable
        if is_writeable and hint is not In:
            self._copies.append((copy, host))
        copy.gpu_data.values.flags.writeable = is_writeable or bool(
            functions.declared_signatures(self._kernel)
        )
        return copy
