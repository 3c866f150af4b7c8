"""Compare two signatures of one function.

Each parameter is compared as a field is, then by where the target passes it, and then by what it points to.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import permutations, product
from typing import Any

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts import parts
from explainer.layouts.differences import MAX_FINDINGS, StructComparer, TargetFinding, unwrap
from explainer.layouts.pairing import is_placeholder, plain_name
from explainer.layouts.parts import Array, Field, Parameter, Scalar, Signature, Struct, Type, innermost
from explainer.layouts.passing import CallSlot, how_passed, is_plain_number
from explainer.layouts.sources import Gap, LayoutSource, UnspecifiedLayout, causes_of
from explainer.layouts.targets import find_target

MAX_POINTER_DEPTH = 32


class CallComparer(StructComparer):
    """Compares functions as well as structs. The two are mutually recursive, since a field may be a callback."""

    def __init__(self, first: LayoutSource, second: LayoutSource, is_ignored: Callable[..., bool]) -> None:
        super().__init__(first, second)
        self.reported_separately: set[tuple[str, ...]] = set()
        """The pairs of structs that get findings of their own, which are not repeated for each function."""
        self._is_ignored = is_ignored
        self._calls: dict[tuple[int, int], tuple[Signature, Signature, list[TargetFinding]]] = {}
        self._pointer_depth = 0

    def compare_calls(self, owner: str, first: Signature, second: Signature) -> list[TargetFinding]:
        """Return the differences between two signatures of the function `owner`. Each pair is compared once."""
        key = id(first), id(second)
        if key not in self._calls:
            self._calls[key] = first, second, []  # A parameter may lead back to this signature.
            self._calls[key] = first, second, list(self._call_findings(owner, first, second))[:MAX_FINDINGS]
        return self._calls[key][2]

    def _call_findings(self, owner: str, first: Signature, second: Signature) -> Iterator[TargetFinding]:
        target = find_target(first.target or second.target)
        convention = first.convention or second.convention or target.convention("C", False)
        if "Rust" in (first.convention, second.convention):
            yield TargetFinding("signature", "", 'it uses the Rust ABI, because it is not `extern "C"`')
        elif second.convention not in (None, convention):
            conventions = self._both(first.convention, second.convention)
            yield TargetFinding("signature", "", f"its calling convention is {conventions}")
        if {first.is_variadic, second.is_variadic} == {True, False}:
            kinds = self._both("variadic", "fixed") if first.is_variadic else self._both("fixed", "variadic")
            yield TargetFinding("signature", "", f"it is {kinds}, and some targets call the two differently")
        own, other = first.parameters or (), second.parameters or ()
        if len(own) == len(other):
            yield from self._compare_parameters(owner, own, other, CallSlot(target, convention))
        elif None in (first.parameters, second.parameters):
            self.gaps.append(Gap(f"the parameters of {owner}", "one side does not declare them"))
        else:
            yield TargetFinding("signature", "", f"it takes {self._both(_listed(own), _listed(other))}")
        for signature, partner in permutations((first, second)):
            if signature.may_return_nothing and partner.result.type_name == "void":
                return
        slot = CallSlot(target, convention, is_result=True)
        yield from self._compare_argument(owner, "result", first.result, second.result, slot)

    def _compare_parameters(
        self, owner: str, first: tuple[Parameter, ...], second: tuple[Parameter, ...], slot: CallSlot
    ) -> Iterator[TargetFinding]:
        pairs = list(zip(first, second, strict=True))
        names = [(plain_name(one.name), plain_name(other.name)) for one, other in pairs]
        positions = {pair: position for position, pair in enumerate(names) if all(pair)}
        for position, (one, other) in enumerate(pairs):
            name = one.name or other.name or f"parameter {position + 1}"
            swapped_with = positions.get(names[position][::-1], position)
            if swapped_with > position:
                order = self._both(f"before {first[swapped_with].name}", "after it")
                yield TargetFinding("parameter", name, f"it comes {order}: the parameters are swapped")
            else:
                yield from self._compare_argument(owner, name, one, other, slot)
            slot = slot._replace(registers_before=slot.registers_before + _registers_needed(one))

    def _compare_argument(
        self, owner: str, name: str, first: Parameter, second: Parameter, slot: CallSlot
    ) -> list[TargetFinding]:
        """Return the first difference, if any, between two parameters or two results."""
        kind = "result" if slot.is_result else "parameter"
        types = self._both(first.type_name, second.type_name)
        try:
            first_type, second_type = first.read(), second.read()
            if first_type is None or second_type is None:
                finding = TargetFinding(kind, name, f"it is {types}: only one side has a value")
                return [] if first_type is second_type else [finding]
            if isinstance(first_type, Array) or isinstance(second_type, Array):
                return [TargetFinding(kind, name, f"it is {types}: C never passes an array by value")]
            one = _as_field(name, first.type_name, first_type)
            other = _as_field(name, second.type_name, second_type)
            findings = (
                self._compare_types(owner, one, other)
                or self._compare_passing(one, other, slot)
                or self._compare_pointers(owner, one, other)
            )
        except UnspecifiedLayout as error:
            names = [re.findall(r"\w+", parameter.type_name)[-1:] for parameter in (first, second)]
            is_reported = self.reported_separately.intersection(product(*names))
            if is_reported or self._is_ignored(*names[0], *names[1]):
                return []
            return [TargetFinding(kind, name, f"it is {types}: {error}")]
        except InputError as error:
            self.gaps.append(Gap(f"{owner}.{name}", str(error), causes_of(error)))
            return []
        return [finding._replace(kind=kind) for finding in findings[:1]]

    def _compare_types(self, owner: str, first: Field, second: Field) -> list[TargetFinding]:
        """Compare two types as fields, unless they are structs that are ignored or are reported separately."""
        if isinstance(first.type, Struct) and isinstance(second.type, Struct):
            names = first.type.name, second.type.name
            if names in self.reported_separately or self._is_ignored(*names):
                return []
        return super()._compare_fields(owner, first, second)

    def _compare_passing(self, first: Field, second: Field, slot: CallSlot) -> list[TargetFinding]:
        """Compare where the target passes two values whose bytes agree."""
        one, other = first.type, second.type
        passing, other_passing = how_passed(one, slot), how_passed(other, slot)
        if passing == other_passing or slot.convention == "Rust":
            return []
        if isinstance(one, Struct) and isinstance(other, Struct):
            if self._is_ignored(one.name, other.name) or self.compare_structs(one, other):
                return []  # The struct has findings of its own.
        elif is_plain_number(one) and is_plain_number(other) and any(map(_has_no_sign_bit, (one, other))):
            return []
        verb = "returns" if slot.is_result else "passes"
        message = (
            f"it is {self._both(first.type_name, second.type_name)}. The bytes agree, but "
            f"{self.languages[0]} {verb} it {passing}, and {self.languages[1]} {other_passing}"
        )
        return [TargetFinding("field-type", first.name, message)]

    def _compare_fields(self, owner: str, first: Field, second: Field) -> list[TargetFinding]:
        """Compare two fields of a struct, and their signatures too if they are callbacks."""
        findings = super()._compare_fields(owner, first, second)
        try:
            return findings or self._compare_pointers(owner, first, second, only_callbacks=True)
        except InputError as error:
            self.gaps.append(Gap(f"{owner}.{first.name}", str(error), causes_of(error)))
            return []

    def _compare_pointers(
        self, owner: str, first: Field, second: Field, only_callbacks: bool = False
    ) -> list[TargetFinding]:
        """If both fields are pointers, compare what they point to."""
        pointers: list[Any] = [element for element, _ in unwrap(first.type, second.type)]
        if not all(getattr(pointer, "follow", None) for pointer in pointers):
            return []
        is_callback = any(pointer.name == parts.FUNCTION_POINTER for pointer in pointers)
        if (only_callbacks and not is_callback) or self._is_ignored(first.type_name, second.type_name):
            return []
        if self._pointer_depth >= MAX_POINTER_DEPTH:
            raise InputError(f"it is behind more than {MAX_POINTER_DEPTH} pointers")
        self._pointer_depth += 1
        try:
            pointees = _pointees(pointers)
            types = self._both(first.type_name, second.type_name)
            return self._compare_pointees(owner, first.name, types, *pointees) if pointees else []
        finally:
            self._pointer_depth -= 1

    def _compare_pointees(
        self, owner: str, name: str, types: str, one: Any, other: Any
    ) -> list[TargetFinding]:
        if isinstance(one, Signature) and isinstance(other, Signature):
            return [finding.inside(name) for finding in self.compare_calls(f"{owner}.{name}", one, other)]
        if isinstance(one, Signature) or isinstance(other, Signature):
            message = f"it is {types}: only one points straight to a function"
            return [TargetFinding("field-type", name, message)]
        if self._may_replace(0, one, other) or self._may_replace(1, other, one):
            return []
        (element, _), (other_element, _) = innermost(one), innermost(other)
        if isinstance(element, Struct) == isinstance(other_element, Struct):
            one, other = element, other_element
        fields = _as_field(name, _type_name(one), one), _as_field(name, _type_name(other), other)
        findings = self._compare_types(owner, *fields) or self._compare_pointers(owner, *fields)
        prefix = f"it is {types}, and behind the pointer "
        return [finding._replace(message=prefix + finding.message) for finding in findings[:1]]

    def _may_replace(self, side: int, one: Type, other: Type) -> bool:
        """Return whether `one` is a placeholder, or a binding's vector or matrix where C points to its numbers."""
        element, _ = innermost(one)
        if isinstance(element, Struct) and is_placeholder(element, other):
            return True
        is_number = isinstance(other, Scalar) and other.kind != "pointer"
        return self.is_binding[side] and is_number and _numbers(element) == _numbers(other)


def _listed(parameters: tuple[Parameter, ...]) -> str:
    return f"{counted(len(parameters), 'parameter')} ({', '.join(map(str, parameters))})"


def _has_no_sign_bit(scalar: Scalar) -> bool:
    """Return whether every valid value is the same when sign-extended as when zero-extended."""
    is_small_enum = scalar.is_closed and all(0 <= value < 128 for value in scalar.constants.values())
    return scalar.size < 4 and (scalar.kind == "bool" or is_small_enum)


def _registers_needed(parameter: Parameter) -> int:
    """Return the most integer registers that a parameter can take on a 64-bit target."""
    with suppress(InputError):
        if (type_ := parameter.read()) and type_.size <= 8:
            return 1
    return 2


def _pointees(pointers: list[Any]) -> list[Any]:
    """Return what both pointers point to. If one matches anything, return nothing, even if the other is unknown."""
    pointees, errors = [], []
    for pointer in pointers:
        try:
            pointees.append(pointer.follow())
        except InputError as error:
            errors.append(error)
    if any(map(_is_void_or_bytes, pointees)):
        return []
    if errors:
        raise errors[0]
    return pointees


def _is_void_or_bytes(pointee: Any) -> bool:
    element, _ = innermost(pointee)
    return pointee is None or (isinstance(element, Scalar) and element.size == 1 and element.kind != "bool")


def _numbers(type_: Type) -> set[tuple[int, bool]]:
    """Return the size of each scalar inside a type, and whether it is a float."""
    return {(scalar.size, scalar.kind == "float") for scalar in parts.scalars_in(type_)}


def _type_name(type_: Type) -> str:
    return f"{_type_name(type_.element)}[{type_.length}]" if isinstance(type_, Array) else type_.name


def _as_field(name: str, type_name: str, type_: Type) -> Field:
    return Field(name, 0, type_.size, type_.align, type_name, type_)
