"""Make a function's loops countable, so that an endless one ends in an error and not in a hung notebook.

Every loop jumps backwards, so a call goes in before each such jump. Working on bytecode needs no source file.
The calls are spelt as operators on a constant, since those instructions are the same in every Python version.
Products, powers and shifts are wrapped to 64 bits in the same way, as compiled code wraps them.
"""

from collections.abc import Callable
from functools import lru_cache
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

import numpy as np
from bytecode import BinaryOp, Bytecode, Instr

PLACEHOLDER = "<step counter>"
GROWING = {
    BinaryOp[prefix + name] for name in ("MULTIPLY", "LSHIFT", "POWER") for prefix in ("", "INPLACE_")
}  # fmt: skip
CONVERSIONS: dict[Any, BinaryOp] = {
    **dict.fromkeys((BinaryOp.TRUE_DIVIDE, BinaryOp.INPLACE_TRUE_DIVIDE), BinaryOp.OR),
    **dict.fromkeys((BinaryOp.POWER, BinaryOp.INPLACE_POWER), BinaryOp.AND),
}


class StepCounter:
    """`-counter` takes a step, and `value @ counter` wraps an integer to 64 bits.

    `|` and `&` make a divisor and an exponent NumPy floats, which give inf and NaN where Python's would raise.
    """

    __array_ufunc__ = None  # So that NumPy's scalars leave these operators to this class.

    def __init__(self, limit: int, exceeded: Callable[[FrameType], None]) -> None:
        self.limit, self.left, self._exceeded = limit, limit, exceeded

    def __neg__(self) -> None:
        self.left -= 1
        if self.left < 0:
            self._exceeded(_getframe(1))

    def __ror__(self, divisor: Any) -> Any:
        return np.float64(divisor) if type(divisor) in (int, float, bool) else divisor

    def __rand__(self, exponent: Any) -> Any:
        return np.float64(exponent) if type(exponent) is float else exponent

    def __rmatmul__(self, value: Any) -> Any:
        if type(value) is int and not -0x8000000000000000 <= value <= 0x7FFFFFFFFFFFFFFF:
            return (value + 2**63) % 2**64 - 2**63
        return value


def counting(code: CodeType, counter: StepCounter) -> CodeType:
    """Return `code`, and the functions defined in it, with each loop stepping `counter`."""
    marked = _marked(code, code.co_filename)

    def bind(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return counting(constant, counter)
        return counter if isinstance(constant, str) and constant == PLACEHOLDER else constant

    return marked.replace(co_consts=tuple(map(bind, marked.co_consts)))


@lru_cache(maxsize=256)
def _marked(code: CodeType, _file: str) -> CodeType:
    """The file is part of the cache's key, because equal code objects may come from different files."""
    program = Bytecode.from_code(code)
    marked: list[Any] = []
    for step in program:
        if not isinstance(step, Instr):
            marked.append(step)
            continue
        load = Instr("LOAD_CONST", PLACEHOLDER, location=step.location)
        if "JUMP_BACKWARD" in step.name:
            marked += [load, *(Instr(name, location=step.location) for name in ("UNARY_NEGATIVE", "POP_TOP"))]
        if step.name == "BINARY_OP" and step.arg in CONVERSIONS:
            marked += [load, Instr("BINARY_OP", CONVERSIONS[step.arg], location=step.location)]
        marked.append(step)
        if step.name == "BINARY_OP" and step.arg in GROWING:
            marked += [load, Instr("BINARY_OP", BinaryOp.MATRIX_MULTIPLY, location=step.location)]
    program[:] = marked
    return program.to_code()
