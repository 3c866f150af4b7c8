"""From C's shapes to the types that are compared: scalars, signatures, and what pointers point to."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial

from explainer.base.report import InputError
from explainer.layouts.c.tree import Enum, Record
from explainer.layouts.c.type_names import Member, Prototype, Shape
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Kind, Parameter, Scalar, Signature, Type
from explainer.layouts.targets import Target

INTEGER_WORDS = {
    "signed",
    "unsigned",
    "char",
    "short",
    "int",
    "long",
    "__int128",
    "wchar_t",
    "char16_t",
    "char32_t",
}
CONVENTION = re.compile(r'\b(\w+call|\w+_abi|regparm|pascal|preserve_\w+|\w+_pcs|aapcs(?="))\b')


class Types:
    """Those of one header on one target. `measure` gives the sizes of its scalars, by their spellings."""

    def __init__(
        self, target: Target, layout: Callable[[str], Layout], measure: Callable[[], Mapping[str, int]]
    ) -> None:
        self._target, self._layout, self._measure = target, layout, measure
        self._signatures: dict[Prototype, Signature] = {}

    def scalar(self, shape: Shape, size: int, align: int) -> Scalar:
        """Return a shape's element, which is not a plain struct."""
        base = shape.base
        if isinstance(base, Record):
            return Scalar(next(iter(base.spellings), "class"), size, align, "opaque")
        if isinstance(base, Enum):
            is_signed = self._target.os == "windows" or min(base.constants.values(), default=0) < 0
            kind = self._kind(base.underlying) if base.underlying else "signed" if is_signed else "unsigned"
            return Scalar(base.name, size, align, kind, base.constants)
        if shape.pointee:
            name = "fn" if isinstance(shape.pointee.base, Prototype) else "pointer"
            return Scalar(name, size, align, "pointer", follow=partial(self._pointee, shape.pointee))
        return Scalar(base.partition(" = ")[0], size, align, self._kind(base.rpartition(" = ")[2]))

    def signature(self, prototype: Prototype) -> Signature:
        """Return a function's signature."""
        if prototype not in self._signatures:
            given, named = prototype.parameters, CONVENTION.search(prototype.attributes)
            self._signatures[prototype] = Signature(
                None if given is None else tuple(map(self._parameter, given)),
                self._parameter(prototype.result),
                prototype.is_variadic,
                self._target.convention(named[1] if named else "C", prototype.is_variadic),
                self._target.name,
            )
        return self._signatures[prototype]

    @cached_property
    def _sizes(self) -> Mapping[str, int]:
        return self._measure()

    def _parameter(self, member: Member) -> Parameter:
        shape = member.shape
        if shape.lengths or isinstance(
            shape.base, Prototype
        ):  # An array or a function is passed as a pointer.
            shape = Shape((), "*", shape)
        return Parameter(member.name, member.type_name, partial(self._value, shape))

    def _value(self, shape: Shape) -> Type | None:
        base = shape.base
        if shape.pointee:
            return self.scalar(shape, self._target.pointer, self._target.pointer)
        if isinstance(base, Record) and base.spellings:
            return self._layout(next(iter(base.spellings)))
        if base == "void":
            return None
        spelling = base.rpartition(" = ")[2] if isinstance(base, str) else getattr(base, "spelling", "")
        if not (size := self._sizes.get(spelling)):
            raise InputError(f"clang gives no size for {spelling or 'a type with no name'}")
        return self.scalar(shape, size, self._target.align_of(size // 2 if "_Complex" in spelling else size))

    def _pointee(self, shape: Shape) -> Type | Signature | None:
        base = shape.base
        if isinstance(base, Prototype):
            return self.signature(base)
        is_hidden = isinstance(base, Record) and not (base.is_defined and base.is_plain and base.spellings)
        is_unknown = isinstance(base, str) and self._kind(base.rpartition(" = ")[2]) == "opaque"
        return None if is_hidden or is_unknown else self._value(shape)

    def _kind(self, spelling: str) -> Kind:
        if spelling in ("*", "&"):
            return "pointer"
        if spelling in ("_Bool", "bool"):
            return "bool"
        if spelling in ("float", "double", "_Float16", "__fp16"):
            return "float"
        if not set(spelling.split()) <= INTEGER_WORDS:
            return "opaque"
        is_unsigned = {
            "char": not self._target.char_is_signed,
            "wchar_t": not self._target.char_is_signed or self._target.os == "windows",
        }.get(spelling, spelling in ("char16_t", "char32_t") or "unsigned" in spelling)
        return "unsigned" if is_unsigned else "signed"
