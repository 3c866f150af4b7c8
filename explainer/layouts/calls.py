"""How two signatures of one function differ.

A parameter is held to a field's rules, then to where the target passes it, and then to what it points to.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Any

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts.differences import MAX_FAULTS, Differ, Fault, unwrapped
from explainer.layouts.pairing import is_opaque, plain_name
from explainer.layouts.parts import (
    Array,
    Field,
    Parameter,
    Scalar,
    Signature,
    Struct,
    Type,
    Unspecified,
    innermost,
)
from explainer.layouts.passing import Slot, how_passed, is_plain_number
from explainer.layouts.targets import find_target

MAX_DEPTH = 32


@dataclass
class CallDiffer(Differ):
    """Compares functions too, and the callbacks in fields."""

    is_waived: Callable[[str], bool] = lambda name: False
    settled: set[tuple[str, ...]] = field(default_factory=set)
    """Pairs of structs that get their own verdict, which no function repeats."""
    _calls: dict[tuple[int, int], tuple[Signature, Signature, list[Fault]]] = field(default_factory=dict)
    _depth: int = 0

    def call_faults(self, owner: str, first: Signature, second: Signature) -> list[Fault]:
        """Return the differences, each with the path of its parameter."""
        key = id(first), id(second)
        if key not in self._calls:
            self._calls[key] = first, second, []
            self._calls[key][2].extend([*self._call(owner, first, second)][:MAX_FAULTS])
        return self._calls[key][2]

    def _call(self, owner: str, first: Signature, second: Signature) -> Iterator[Fault]:
        target = find_target(first.target or second.target)
        slot = Slot(target, first.convention or second.convention or target.convention("C", False))
        if "Rust" in (first.convention, second.convention):
            yield Fault("signature", "", 'Rust calls it in a way of its own, since it is not `extern "C"`')
        elif second.convention not in (None, slot.convention):
            conventions = self._both(first.convention, second.convention)
            yield Fault("signature", "", f"its calling convention is {conventions}")
        if {first.is_variadic, second.is_variadic} == {True, False}:
            kinds = self._both(*("variadic" if each.is_variadic else "fixed" for each in (first, second)))
            yield Fault("signature", "", f"it is {kinds}, and some targets call the two differently")
        own, other = first.parameters or (), second.parameters or ()
        if len(own) != len(other) and None in (first.parameters, second.parameters):
            self.gaps.append(f"the parameters of {owner} (one side does not declare them)")
        elif len(own) != len(other):
            lists = (
                f"{counted(len(each), 'parameter')} ({', '.join(map(str, each))})" for each in (own, other)
            )
            yield Fault("signature", "", f"it takes {self._both(*lists)}")
        else:
            names = [(plain_name(a.name), plain_name(b.name)) for a, b in zip(own, other, strict=True)]
            places = {pair: place for place, pair in enumerate(names) if all(pair)}
            for place, (a, b) in enumerate(zip(own, other, strict=True)):
                name = a.name or b.name or f"parameter {place + 1}"
                if (swapped := places.get(names[place][::-1], place)) > place:
                    order = self._both(f"before {own[swapped].name}", "after it")
                    yield Fault("parameter", name, f"it comes {order}: the parameters are swapped")
                else:
                    yield from self._passed(owner, name, a, b, slot)
                slot = slot._replace(words_before=slot.words_before + _words(a))
        if not any(
            a.may_return_nothing and b.result.type_name == "void" for a, b in permutations((first, second))
        ):
            slot = Slot(target, slot.convention, is_result=True)
            yield from self._passed(owner, "result", first.result, second.result, slot)

    def _passed(self, owner: str, name: str, first: Parameter, second: Parameter, slot: Slot) -> list[Fault]:
        kind = "result" if slot.is_result else "parameter"
        try:
            one, other = first.read(), second.read()
            if one is None or other is None:
                message = f"it is {self._both(first.type_name, second.type_name)}: only one side has a value"
                return [] if one is other else [Fault(kind, name, message)]
            a, b = _as_field(name, first.type_name, one), _as_field(name, second.type_name, other)
            if isinstance(one, Array) or isinstance(other, Array):
                message = f"it is {self._both(a.type_name, b.type_name)}: C never passes an array by value"
                return [Fault(kind, name, message)]
            faults = (
                self._unless_settled(owner, a, b)
                or self._by_value(a, b, slot)
                or self._behind(owner, a, b, is_data_too=True)
            )
        except Unspecified as error:
            names = [re.findall(r"\w+", side.type_name)[-1:] for side in (first, second)]
            if self.settled.intersection(product(*names)) or any(map(self.is_waived, names[0] + names[1])):
                return []
            return [Fault(kind, name, f"it is {self._both(first.type_name, second.type_name)}: {error}")]
        except InputError as error:
            self._skip(f"{owner}.{name}", error)
            return []
        return [fault._replace(kind=kind) for fault in faults[:1]]

    def _by_value(self, first: Field, second: Field, slot: Slot) -> list[Fault]:
        """Compare where the target puts two values whose bytes agree."""
        one, other = first.type, second.type
        places = how_passed(one, slot), how_passed(other, slot)
        if places[0] == places[1] or slot.convention == "Rust":
            return []
        if isinstance(one, Struct) and isinstance(other, Struct):
            if self.is_waived(one.name) or self.is_waived(other.name) or self.faults(one, other):
                return []  # The struct has a verdict of its own.
        elif is_plain_number(one) and is_plain_number(other) and any(map(_has_no_top_bit, (one, other))):
            return []
        verb = "returns" if slot.is_result else "passes"
        message = (
            f"it is {self._both(first.type_name, second.type_name)}. The bytes agree, but "
            f"{self.first} {verb} it {places[0]}, and {self.second} {places[1]}"
        )
        return [Fault("field-type", first.name, message)]

    def _field(self, owner: str, first: Field, second: Field) -> Iterator[Fault]:
        faults = list(super()._field(owner, first, second))
        try:
            yield from faults or self._behind(owner, first, second, is_data_too=False)
        except InputError as error:
            self._skip(f"{owner}.{first.name}", error)

    def _unless_settled(self, owner: str, first: Field, second: Field) -> list[Fault]:
        names = tuple(each.type.name for each in (first, second) if isinstance(each.type, Struct))
        if len(names) == 2 and (names in self.settled or any(map(self.is_waived, names))):
            return []
        return list(super()._field(owner, first, second))

    def _behind(self, owner: str, first: Field, second: Field, is_data_too: bool) -> list[Fault]:
        """Compare what two pointers point to, if either is a callback, or if data counts too."""
        pointers: list[Any] = [kind for kind, _ in unwrapped(first.type, second.type)]
        if not all(getattr(each, "follow", None) for each in pointers):
            return []
        is_callback = any(each.name == "fn" for each in pointers)
        if (
            not (is_callback or is_data_too)
            or self.is_waived(first.type_name)
            or self.is_waived(second.type_name)
        ):
            return []
        if self._depth >= MAX_DEPTH:
            raise InputError(f"it is behind more than {MAX_DEPTH} pointers")
        self._depth += 1
        try:
            return self._pointees(owner, first, second, _followed(pointers))
        finally:
            self._depth -= 1

    def _pointees(self, owner: str, first: Field, second: Field, pointees: list[Any]) -> list[Fault]:
        if not pointees:
            return []
        name, types, (one, other) = first.name, self._both(first.type_name, second.type_name), pointees
        if isinstance(one, Signature) and isinstance(other, Signature):
            faults = self.call_faults(f"{owner}.{name}", one, other)
            return [fault._replace(path=f"{name}.{fault.path}".strip(".")) for fault in faults]
        if isinstance(one, Signature) or isinstance(other, Signature):
            return [Fault("field-type", name, f"it is {types}: only one points straight to a function")]
        if self._may_stand_for(0, one, other) or self._may_stand_for(1, other, one):
            return []
        if isinstance(innermost(one)[0], Struct) == isinstance(innermost(other)[0], Struct):
            one, other = innermost(one)[0], innermost(other)[0]
        a, b = (_as_field(name, _name_of(each), each) for each in (one, other))
        faults = self._unless_settled(owner, a, b) or self._behind(owner, a, b, is_data_too=True)
        return [
            fault._replace(message=f"it is {types}, and behind the pointer {fault.message}")
            for fault in faults[:1]
        ]

    def _may_stand_for(self, side: int, one: Type, other: Type) -> bool:
        """A placeholder may for any struct, and a binding's vector or matrix for C's pointer to its numbers."""
        kind = innermost(one)[0]
        if isinstance(kind, Struct) and is_opaque(kind, other):
            return True
        is_number = isinstance(other, Scalar) and other.kind != "pointer"
        return self._are_bindings[side] and is_number and _numbers(kind) == _numbers(other)


def _has_no_top_bit(kind: Scalar) -> bool:
    """Return whether every valid value is the same, whether it is sign-extended or zero-extended."""
    is_small_enum = kind.is_closed and all(0 <= value < 128 for value in kind.constants.values())
    return kind.size < 4 and (kind.kind == "bool" or is_small_enum)


def _words(parameter: Parameter) -> int:
    """Return the most integer registers that a parameter takes on a 64-bit target."""
    with suppress(InputError):
        if (kind := parameter.read()) and kind.size <= 8:
            return 1
    return 2


def _followed(pointers: list[Any]) -> list[Any]:
    """Return both pointees, or none if one matches anything. Then it does not matter that the other is unknown."""
    pointees, errors = [], []
    for pointer in pointers:
        try:
            pointees.append(pointer.follow())
        except InputError as error:
            errors.append(error)
    if any(map(_matches_anything, pointees)):
        return []
    if errors:
        raise errors[0]
    return pointees


def _matches_anything(pointee: Any) -> bool:
    kind = innermost(pointee)[0]
    return pointee is None or (isinstance(kind, Scalar) and kind.size == 1 and kind.kind != "bool")


def _numbers(kind: Type) -> set[tuple[int, bool]]:
    """Return the size of each scalar inside a type, and whether it is a float."""
    kind = innermost(kind)[0]
    if isinstance(kind, Struct):
        return set().union(
            *map(_numbers, {id(each.type): each.type for each in kind.fields if each.size}.values())
        )
    return {(kind.size, getattr(kind, "kind", "") == "float")}


def _name_of(kind: Type) -> str:
    return f"{_name_of(kind.element)}[{kind.length}]" if isinstance(kind, Array) else kind.name


def _as_field(name: str, type_name: str, kind: Type) -> Field:
    return Field(name, 0, kind.size, kind.align, type_name, kind)
