"""How two signatures of one function differ. A parameter is held to a field's rules, and then to what it points to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts.differences import MAX_FAULTS, Differ, Fault, unwrapped
from explainer.layouts.pairing import is_opaque, plain_name
from explainer.layouts.parts import Array, Field, Parameter, Scalar, Signature, Struct, Type, innermost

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
        if not (first.is_c and second.is_c):
            yield Fault("signature", "", 'Rust calls it in a way of its own, since it is not `extern "C"`')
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
                    yield from self._passed(owner, "parameter", name, a, b)
        if not any(
            a.may_return_nothing and b.result.type_name == "void" for a, b in permutations((first, second))
        ):
            yield from self._passed(owner, "result", "result", first.result, second.result)

    def _passed(self, owner: str, kind: str, name: str, first: Parameter, second: Parameter) -> list[Fault]:
        try:
            one, other = first.read(), second.read()
            if one is None or other is None:
                message = f"it is {self._both(first.type_name, second.type_name)}: only one side has a value"
                return [] if one is other else [Fault(kind, name, message)]
            a, b = _as_field(name, first.type_name, one), _as_field(name, second.type_name, other)
            if isinstance(one, Array) or isinstance(other, Array):
                message = f"it is {self._both(a.type_name, b.type_name)}: C never passes an array by value"
                return [Fault(kind, name, message)]
            faults = self._unless_settled(owner, a, b) or self._behind(owner, a, b, is_data_too=True)
        except InputError as error:
            self.gaps.append(f"{owner}.{name} ({error})")
            return []
        return [fault._replace(kind=kind) for fault in faults[:1]]

    def _field(self, owner: str, first: Field, second: Field) -> Iterator[Fault]:
        faults = list(super()._field(owner, first, second))
        try:
            yield from faults or self._behind(owner, first, second, is_data_too=False)
        except InputError as error:
            self.gaps.append(f"{owner}.{first.name} ({error})")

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
