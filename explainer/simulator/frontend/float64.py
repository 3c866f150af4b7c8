"""Trace an operation in float64 back to what made it so, through numba's typed IR.

In numba, a Python float is a float64, and so is the result of mixing a float32 with a float64 or with an integer.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import types

from explainer.base.locations import Location
from explainer.simulator.frontend.inference import Callee, TypedFunction
from explainer.simulator.frontend.internals import ir

WIDE = (types.float64, types.complex128)
INTEGERS = (types.int32, types.uint32, types.int64, types.uint64)
ARITHMETIC = ("binop", "inplace_binop")
MATHEMATICS = ("math.", "cmath.", "numpy.", "builtins.pow")
# The compiler does one of these in float32 if float32 holds its operands exactly, and its result becomes a float32.
NARROWABLE = (operator.add, operator.sub, operator.mul, operator.truediv)


class Cause(NamedTuple):
    """Something that brings float64 into a kernel, and the code to write in its place."""

    what: str
    remedy: str
    line: int


DELIBERATE = Cause("", "", 0)


def is_float64_arithmetic(typed: TypedFunction, statement: Any) -> bool:
    """Return whether an assignment computes a float64, and does not merely load or convert one."""
    if typed.types[statement.target.name] not in WIDE or not isinstance(statement.value, ir.Expr):
        return False
    callee = typed.types[statement.value.func.name] if statement.value.op == "call" else None
    return statement.value.op in ARITHMETIC or (
        isinstance(callee, Callee) and callee.name.startswith(MATHEMATICS)
    )


@dataclass(eq=False)
class Float64Operation:
    """One statement for which `is_float64_arithmetic` is true."""

    location: Location
    typed: TypedFunction
    statement: Any

    def accidental_causes(self) -> list[Cause]:
        """Return the causes. There are none if the user asked for float64, or if the compiler will avoid it."""
        causes = list(self._causes(self.statement.target, set()))
        is_wanted = DELIBERATE in causes or self.location.is_internal
        return [] if is_wanted or self._is_narrowed() else causes

    @cached_property
    def _statements(self) -> list[Any]:
        return [statement for block in self.typed.blocks.values() for statement in block.body]

    @cached_property
    def _definitions(self) -> dict[str, Any]:
        return {line.target.name: line.value for line in self._statements if isinstance(line, ir.Assign)}

    def _type(self, variable: Any) -> Any:
        return types.unliteral(self.typed.types[variable.name])

    def _causes(self, variable: Any, seen: set[str]) -> Iterator[Cause]:
        if variable.name in seen or variable.name not in self._definitions:
            return
        seen.add(variable.name)
        match value := self._definitions[variable.name]:
            case ir.Var():
                yield from self._causes(value, seen)
            case ir.Expr(op="call") if isinstance(self._type(value.func), types.NumberClass):
                yield DELIBERATE
            case ir.Expr(op="binop" | "inplace_binop" | "unary" | "phi" | "call"):
                operands = value.list_vars()
                wide = [operand for operand in operands if self._type(operand) in WIDE]
                for operand in wide:
                    yield from self._causes(operand, seen)
                if value.op == "call" and not wide:
                    yield self._source(variable)
                elif value.op != "call" and _operator(value) is not operator.pow:
                    # These would still make it a float64 after the other causes had been removed.
                    yield from (
                        self._source(operand) for operand in operands if self._type(operand) in INTEGERS
                    )
            case _:
                yield self._source(variable)

    def _source(self, variable: Any) -> Cause:
        """Describe a literal, a global, an argument or an integer."""
        kind = "float64" if self._type(variable) in WIDE else "integer"
        name, line = variable.name.split(".")[0], self.location.line
        match value := self._definitions.get(variable.name):
            case ir.Var() if variable.is_temp:
                return self._source(value)
            case ir.Const():
                literal = "the literal" if kind == "float64" else "the integer"
                return Cause(f"{literal} {value.value!r}", f"float32({value.value!r})", value.loc.line)
            case ir.Arg():
                return Cause(f"the {kind} argument {name}", f"float32({name})", line)
            case ir.Global() | ir.FreeVar():
                name = value.name
            case ir.Expr(op="getattr") if isinstance(self._type(value.value), types.Module):
                name = f"{self._type(value.value).pymod.__name__}.{value.attr}".replace("numpy.", "np.")
            case ir.Expr(op="call") if isinstance(callee := self._type(value.func), Callee):
                call = f"{callee.name.removeprefix('builtins.')}(...)"
                return Cause(f"the {kind} result of {call}", f"float32({call})", value.loc.line)
            case ir.Expr() if variable.is_temp:
                return Cause(
                    f"a value of type {self._type(variable)}",
                    "float32(...) around that value",
                    value.loc.line,
                )
        return Cause(f"the {kind} {name}", f"float32({name})", line)

    def _is_narrowed(self) -> bool:
        value = self.statement.value
        is_exact = _operator(value) in NARROWABLE and all(map(self._fits_float32, (value.lhs, value.rhs)))
        return is_exact and self._becomes_float32(self.statement.target)

    def _fits_float32(self, variable: Any) -> bool:
        value = self._definitions.get(variable.name)
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar) and isinstance(value.value, int | float):
            with np.errstate(over="ignore"):
                return float(np.float32(value.value)) == value.value
        return bool(self._type(variable) == types.float32)

    def _becomes_float32(self, variable: Any) -> bool:
        """Return whether every use of a variable converts it to float32."""
        for use in self._statements:
            is_assignment = isinstance(use, ir.Assign)
            if variable.name not in {used.name for used in use.list_vars()} or (
                is_assignment and use.target is variable
            ):
                continue
            if is_assignment and isinstance(use.value, ir.Var):
                is_converted = self._becomes_float32(use.target)
            else:
                target = self._type(use.target) if hasattr(use, "target") else None
                is_converted = getattr(target, "dtype", target) == types.float32
            if not is_converted and not isinstance(use, ir.Del):
                return False
        return True


def _operator(expression: Any) -> Any:
    """Return the operator of `a + b` or of `a += b`, or else None."""
    if expression.op == "inplace_binop":
        return expression.immutable_fn
    return expression.fn if expression.op == "binop" else None
