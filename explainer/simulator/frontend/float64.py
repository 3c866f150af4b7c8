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
from explainer.simulator.frontend.internals import OPERATORS_TO_BUILTINS, ir

WIDE = (types.float64, types.complex128)
INTEGERS = (types.int32, types.uint32, types.int64, types.uint64)
ARITHMETIC = ("binop", "inplace_binop")
MATHEMATICS = ("math.", "cmath.", "numpy.", "builtins.pow")
# These give a float64 for an integer argument, as arithmetic does.
WIDENING = (*MATHEMATICS, "builtins.min", "builtins.max")
# The compiler does one of these in float32 if float32 holds its operands exactly, and its result becomes a float32.
NARROWABLE = (operator.add, operator.sub, operator.mul, operator.truediv)


class Cause(NamedTuple):
    """Something that brings float64 into a kernel, and the code to write in its place."""

    what: str
    remedy: str
    line: int
    is_from_a_caller: bool = False
    """Whether it is a float64 argument of a device function, which the trace cannot follow further."""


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
            case ir.Expr(op="call") if self._type(value.func).name.endswith("_float64"):
                yield DELIBERATE  # Such as xoroshiro128p_normal_float64.
            case ir.Arg() if self.location.caller:
                yield self._source(variable)._replace(is_from_a_caller=True)
            case ir.Expr(op="binop") if self._is_integer_quotient(variable):
                left, right = self._code(value.lhs, "({})"), self._code(value.rhs, "({})")
                yield Cause(f"the division {left} / {right}", f"{left} // {right}", value.loc.line)
            case ir.Expr(op="binop" | "inplace_binop" | "unary" | "phi" | "call"):
                wide = [operand for operand in value.list_vars() if self._type(operand) in WIDE]
                for operand in wide:
                    yield from self._causes(operand, seen)
                integers = self._widening_integers(value)
                yield from map(self._source, integers)
                if not wide and not integers:
                    yield self._source(variable)
            case _:
                yield self._source(variable)

    def _widening_integers(self, expression: Any) -> list[Any]:
        """Return the integer operands that would still give a float64 after the other causes had been removed."""
        if expression.op == "call":
            name = self._type(expression.func).name
            widens = name.startswith(WIDENING) and not name.endswith("ldexp")
        else:
            widens = _operator(expression) is not operator.pow or self._type(expression.lhs) in INTEGERS
        return [operand for operand in expression.list_vars() if widens and self._type(operand) in INTEGERS]

    def _is_integer_quotient(self, variable: Any) -> bool:
        """Return whether this is the `i / n` of `int(i / n)`, for which float32 would be too coarse."""
        value = self._definitions[variable.name]
        if value.fn is not operator.truediv or not all(
            self._type(part) in INTEGERS for part in value.list_vars()
        ):
            return False
        return any(
            isinstance(use, ir.Expr)
            and use.op == "call"
            and variable in use.args
            and self._type(use.func).name == "builtins.int"
            for use in self._definitions.values()
        )

    def _source(self, variable: Any) -> Cause:
        """Describe a literal, a global, an argument, an integer or the result of a call."""
        kind = "float64" if self._type(variable) in WIDE else "integer"
        code, line = self._code(variable), self.location.line
        match value := self._definitions.get(variable.name):
            case ir.Var() if variable.is_temp:
                return self._source(value)
            case ir.Const():
                kind = "literal" if kind == "float64" else kind
                code, line = repr(value.value), value.loc.line
            case ir.Arg():
                kind += " argument"
            case ir.Expr() if variable.is_temp:
                line = value.loc.line
        return Cause(f"the {kind} {code}", f"float32({code})", line)

    def _code(self, variable: Any, brackets: str = "{}") -> str:
        """Return a value as the user wrote it, with `brackets` around arithmetic, and "..." for what is unusual."""
        if not variable.is_temp:
            return str(variable.name.split(".")[0])
        match value := self._definitions.get(variable.name):
            case ir.Var():
                return self._code(value, brackets)
            case ir.Const():
                return repr(value.value)
            case ir.Global() | ir.FreeVar():
                return str(value.name)
            case ir.Expr(op="getattr"):
                return f"{self._code(value.value)}.{value.attr}"
            case ir.Expr(op="getitem"):
                return f"{self._code(value.value)}[{self._code(value.index)}]"
            case ir.Expr(op="static_getitem"):
                return f"{self._code(value.value)}[{value.index}]"
            case ir.Expr(op="call"):
                return f"{self._code(value.func)}({', '.join(map(self._code, value.args))})"
            case ir.Expr(op="binop"):
                left, right = self._code(value.lhs, "({})"), self._code(value.rhs, "({})")
                return brackets.format(f"{left} {OPERATORS_TO_BUILTINS[value.fn]} {right}")
        return "..."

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
