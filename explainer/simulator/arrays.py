"""Arrays as a kernel sees them: indexing, slicing and bounds."""

import operator
from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from sys import _getframe
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.memory import Memory, device_array


class Array:
    """A view of a Memory: element (i, j) is at position `offset + i * steps[0] + j * steps[1]`."""

    __slots__ = ("_flat_length", "_offset", "_step", "_steps", "dtype", "memory", "ndim", "shape", "size")

    def __init__(
        self,
        memory: Memory,
        shape: tuple[int, ...] | None = None,
        steps: tuple[int, ...] | None = None,
        offset: int = 0,
    ) -> None:
        self.shape = shape = memory.values.shape if shape is None else shape
        self.ndim, self.size, self.dtype = len(shape), prod(shape), memory.values.dtype
        self.memory, self._offset = memory, offset
        self._steps = steps or tuple(prod(shape[axis + 1 :]) for axis in range(self.ndim))
        self._flat_length, self._step = (shape[0], self._steps[0]) if self.ndim == 1 else (0, 0)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and 0 <= index < self._flat_length:
            return self.memory.load(self._offset + index * self._step, _getframe(1))
        return self._get(index, _getframe(1))

    def __setitem__(self, index: Any, value: Any) -> None:
        if type(index) is int and 0 <= index < self._flat_length:
            self.memory.store(self._offset + index * self._step, value, _getframe(1))
        else:
            self._set(index, value, _getframe(1))

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self)):
            yield self._get(index, _getframe(1))

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError(f"the simulator does not support an array's .{name}")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a kernel cannot compare or test a whole array; an index is missing")

    def __bool__(self) -> NoReturn:
        self.__eq__(True)

    def _get(self, index: Any, frame: FrameType) -> Any:
        target = self._resolve(index, frame, "read")
        if target is None:
            return self._rubbish()
        return self.memory.load(target, frame) if isinstance(target, int) else target

    def _set(self, index: Any, value: Any, frame: FrameType) -> None:
        target = self._resolve(index, frame, "write")
        if isinstance(target, int):
            self.memory.store(target, value, frame)
        elif target is not None:
            if isinstance(value, Array | tuple):
                source_shape = value.shape if isinstance(value, Array) else (len(value),)
                if source_shape != target.shape:
                    raise ValueError(
                        f"cannot assign {source_shape} values to a slice of shape {target.shape}"
                    )
            for at in product(*map(range, target.shape)):
                if isinstance(value, Array):
                    target._set(at, value._get(at, frame), frame)
                else:
                    target._set(at, value[at[0]] if isinstance(value, tuple) else value, frame)

    def update(self, index: Any, change: Callable[[Any], Any], frame: FrameType, reads: bool) -> Any:
        target = self._resolve(index, frame, "atomic")
        if isinstance(target, Array):
            raise TypeError(f"an atomic on {self.memory.name} needs {self.ndim} indices")
        return self._rubbish() if target is None else self.memory.update(target, change, frame, reads)

    def _resolve(self, index: Any, frame: FrameType, kind: str) -> "int | Array | None":
        """Return the position or the view that `index` means, or None where it is out of bounds."""
        parts = index if type(index) is tuple else (index,)
        if len(parts) > self.ndim:
            raise TypeError(
                f"{len(parts)} indices are too many for {self.memory.name}, of shape {self.shape}"
            )
        position, shape, steps, fault = self._offset, [], [], None
        for part, length, step in zip(parts, self.shape, self._steps, strict=False):
            if type(part) is slice:
                taken = range(*part.indices(length))
                position += taken.start * step
                shape.append(len(taken))
                steps.append(taken.step * step)
                continue
            if type(part) is not int:
                part = _integer(part, self.memory.name)
            if not -length <= part < length:
                fault, part = "out-of-bounds", 0
            elif part < 0:
                fault, part = fault or "negative-index", part + length
            position += part * step
        shape += self.shape[len(parts) :]
        steps += self._steps[len(parts) :]
        if fault:
            self._report(fault, parts, frame, kind)
        if fault == "out-of-bounds":
            # A view of scratch memory lets the thread carry on without touching the real array.
            stray = Memory(self.memory.recorder, self.memory.name, "local", np.zeros(shape, self.dtype))
            return Array(stray) if shape else None
        return Array(self.memory, tuple(shape), tuple(steps), position) if shape else position

    def _report(self, fault: str, parts: tuple[Any, ...], frame: FrameType, kind: str) -> None:
        memory = self.memory
        index = tuple(part if isinstance(part, slice) else int(part) for part in parts)
        whole, shape, fixed = Array(memory), self.shape, memory.values.ndim - self.ndim
        if fixed and (shape, self._steps) == (whole.shape[fixed:], whole._steps[fixed:]) and whole.size:
            # `a[1][3]` is reported as a[1, 3].
            index, shape = (
                (*map(int, np.unravel_index(self._offset, whole.shape)[:fixed]), *index),
                whole.shape,
            )
        what = "it" if shape == whole.shape else "that slice of it"
        if fault == "negative-index":
            detail = "a negative index counts from the end, which usually means that a guard is missing"
        else:
            detail = f"{what} has " + (f"length {len(self)}" if len(shape) == 1 else f"shape {shape}")
        shown = index[0] if len(index) == memory.values.ndim == 1 else index
        access = memory.site(kind, frame), memory.recorder.thread, 0, shown, None
        memory.recorder.findings.add(fault, access, detail)

    def _rubbish(self) -> Any:
        value = device_array(1, self.dtype).values.item(0)
        return self.memory.widen(value) if self.memory.widen else value


class Records:
    """An array of structs, held as one strided Array a field."""

    def __init__(self, fields: "dict[str, Array | Records]", shape: tuple[int, ...]) -> None:
        self._columns, self.shape, self.ndim, self.size = fields, shape, len(shape), prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return self._columns[index]
        return self._get(index, _getframe(1))

    def _get(self, index: Any, frame: FrameType) -> "Record":
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) != self.ndim or any(isinstance(part, slice) for part in parts):
            raise InputError("the simulator does not support slices of an array of structs")
        return Record(self._columns, parts)

    def _set(self, *_: Any) -> NoReturn:
        raise InputError("the simulator does not support assigning a whole struct; assign its fields")

    __setitem__ = _set


class Record:
    """One struct of a Records. Its fields are read and written by attribute or by name."""

    _columns: dict[str, Array | Records]
    _index: tuple[Any, ...]

    def __init__(self, fields: dict[str, Array | Records], index: tuple[Any, ...]) -> None:
        vars(self).update(_columns=fields, _index=index)

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]._get(self._index, _getframe(1))

    def __setitem__(self, name: str, value: Any) -> None:
        self._columns[name]._set(self._index, value, _getframe(1))

    __getattr__, __setattr__ = __getitem__, __setitem__


def _integer(index: Any, name: str) -> int:
    if index is None or index is Ellipsis or isinstance(index, Array):
        raise InputError(f"the simulator does not support indexing {name} by None, ... or an array")
    if isinstance(index, float):
        raise TypeError(f"the index of {name} is the float {index}; divide with // to keep it an integer")
    return operator.index(index)
