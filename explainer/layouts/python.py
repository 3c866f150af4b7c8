"""ctypes structures, NumPy dtypes and integers, as one side of a comparison."""

import ctypes
import enum
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, lru_cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.layouts.constants import Constant
from explainer.layouts.layout import Layout
from explainer.layouts.nesting import Nesting
from explainer.layouts.parts import Array, Field, Function, Kind, Parameter, Scalar, Signature, Type
from explainer.layouts.sources import Misspelt
from explainer.layouts.targets import host_target

KINDS: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float", "b": "bool"}
OTHER_CODES: dict[str, Kind] = {"c": "signed", "u": "signed", **dict.fromkeys("zZPOX", "pointer")}
UNNAMED = "dtype"
FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
CTYPESGEN_TAG = re.compile(r"(?:struct|union)_(\w+)")
POINTEES = {"Z": ctypes.c_wchar}


class PythonSource:
    """One struct, or a module, list or dict of them, with the methods of a parsed source."""

    def __init__(self, value: Any) -> None:
        self.is_single = is_python_struct(value)
        listed = [value] if self.is_single else value
        if isinstance(listed, list | tuple):
            if sum(isinstance(each, np.dtype) for each in listed) > 1:
                raise InputError("a dtype has no name, so give several in a dict by their names in C")
            if others := [
                each
                for each in listed
                if not is_python_struct(each) and not isinstance(each, enum.EnumMeta | FUNCTION)
            ]:
                raise InputError(
                    f"the list has a {type(others[0]).__name__}, which is no ctypes structure or dtype"
                )
            value = {getattr(each, "__name__", UNNAMED): each for each in listed}
        self._all: Mapping[str, Any] = vars(value) if isinstance(value, ModuleType) else value
        self._structs = {
            name: each
            for name, each in self._all.items()
            if is_python_struct(each)
            and (
                self.is_single
                or hasattr(each, "_fields_")
                or getattr(each, "names", None)
                or _misspelt_fields(each)
            )
        }
        for name, struct in list(self._structs.items()):
            if not isinstance(struct, np.dtype) and (tag := CTYPESGEN_TAG.fullmatch(name)):
                self._structs.setdefault(tag[1], struct)
        self._nesting = Nesting(_held_structs)
        self._dtypes: dict[tuple[int, str], Type] = {}
        languages = {"NumPy" if isinstance(each, np.dtype) else "ctypes" for each in self._structs.values()}
        self.language = languages.pop() if len(languages) == 1 else "Python"

    def name_groups(self, target: str) -> list[tuple[str, ...]]:
        groups: dict[Any, list[str]] = {}
        for name, each in self._structs.items():
            if not isinstance(each, np.dtype):
                _check_host(target)
            groups.setdefault(name if isinstance(each, np.dtype) else each, []).append(name)
        return [tuple(group) for group in groups.values()]

    def layout(self, name: str, target: str) -> Layout:
        value = self._structs[name]
        if written := _misspelt_fields(value):
            raise Misspelt(f"it sets {written}, which ctypes ignores, so the struct is empty. Write _fields_")
        self._nesting.check(value)
        is_dtype = isinstance(value, np.dtype)
        kind = _from_dtype(value, target, self._dtypes) if is_dtype else _from_ctypes(value, target)
        if not isinstance(kind, Layout):
            raise InputError(f"the dtype {value} has no fields to compare")
        return replace(kind, name=name)

    def has_alignment(self, name: str, target: str) -> bool:
        """Return whether a struct has an alignment of its own to compare."""
        value = self._structs[name]
        return not isinstance(value, np.dtype) or (bool(value.isalignedstruct) and target == host_target())

    def functions(self, target: str) -> Iterator[Function]:
        """Yield each CFUNCTYPE, and each function of a library that was looked up on import."""
        for name, value in self._all.items():
            is_type = isinstance(value, type) and issubclass(value, FUNCTION) and value is not FUNCTION
            functions = vars(value).values() if isinstance(value, ctypes.CDLL) else [value]
            # A callback is a function too, but only a library's has a name.
            declared = [
                each for each in functions if isinstance(each, FUNCTION) and hasattr(each, "__name__")
            ]
            if is_type or declared:
                _check_host(target)
            if is_type:
                yield Function(name, None, partial(_signature, value._argtypes_, value._restype_, target))
            for each in declared:
                yield Function(each.__name__, each.__name__, partial(_foreign_signature, each, target))

    def constants(self, target: str) -> Iterator[Constant]:
        for name, value in self._all.items():
            members = value.__members__ if isinstance(value, enum.EnumMeta) else {name: value}
            for key, each in members.items():
                number = each.value if isinstance(each, enum.Enum | ctypes._SimpleCData) else each
                if isinstance(number, int | np.integer) and not key.startswith("__"):
                    is_free = not isinstance(value, enum.EnumMeta)
                    yield Constant("" if is_free else name, key, partial(_with_width, int(number)), is_free)


def _check_host(target: str) -> None:
    if target != host_target():
        raise InputError(f"ctypes lays a struct out for this machine, so it cannot be compared on {target}")


def _with_width(number: int) -> tuple[int, int]:
    return number, 32 if number < 2**32 else 64


def is_python_struct(value: Any) -> bool:
    """Return whether `value` is a dtype, or a ctypes struct or union class."""
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, ctypes.Structure | ctypes.Union)
    )


def _held_structs(struct: Any) -> Iterator[Any]:
    if isinstance(struct, np.dtype):
        yield from (struct[name].base for name in struct.names or () if struct[name].base.names)
        return
    for base in struct.__mro__:
        for _, inner, *_ in vars(base).get("_fields_", ()):
            while issubclass(inner, ctypes.Array):
                inner = inner._type_
            if is_python_struct(inner):
                yield inner


def _misspelt_fields(struct: Any) -> str | None:
    """Return the attribute that lists the fields of a ctypes struct with no `_fields_`, if there is one."""
    if isinstance(struct, np.dtype) or hasattr(struct, "_fields_"):
        return None
    for name, value in vars(struct).items():
        match value:
            case [[str(), type(), *_], *_]:
                return str(name)
    return None


def _from_dtype(dtype: np.dtype[Any], target: str, known: dict[tuple[int, str], Type]) -> Type:
    """`known` has the structs that were read already, by `id`, since hashing a dtype visits all that it holds."""
    if (id(dtype), target) in known:
        return known[id(dtype), target]
    if dtype.subdtype:
        kind = _from_dtype(dtype.base, target, known)
        for length in reversed(dtype.shape):
            kind = Array(kind, length)
        return kind
    if dtype.fields is None:
        if dtype.str.startswith(">"):
            raise InputError(f"{dtype.str} is big-endian, and every target here is little-endian")
        if dtype.kind in "SV":
            return Array(Scalar("uint8", 1, 1, "unsigned"), dtype.itemsize)
        return Scalar(dtype.name, dtype.itemsize, dtype.alignment, KINDS.get(dtype.kind, "opaque"))
    fields = []
    for name in dtype.names or ():
        inner, offset = dtype.fields[name][:2]
        written = "struct" if inner.names else f"{inner.base.name}{list(inner.shape) or ''}"
        align = inner.alignment if dtype.isalignedstruct else 1
        fields.append(Field(name, offset, inner.itemsize, align, written, _from_dtype(inner, target, known)))
    known[id(dtype), target] = Layout(UNNAMED, target, dtype.itemsize, dtype.alignment, tuple(fields))
    return known[id(dtype), target]


@lru_cache(maxsize=4096)  # One class must give one object, or a struct that points to itself has no end.
def _from_ctypes(cls: Any, target: str) -> Type:
    size, align = ctypes.sizeof(cls), ctypes.alignment(cls)
    if cls.__name__ == "String" and {entry[0] for entry in getattr(cls, "_fields_", ())} == {"raw", "data"}:
        return _from_ctypes(ctypes.c_char_p, target)  # ctypesgen's union for `char *`.
    if issubclass(cls, ctypes.Array):
        return Array(_from_ctypes(cls._type_, target), cls._length_)
    is_swapped = size > 1 and getattr(cls, "__ctype_be__", None) in cls.__mro__
    if is_swapped or hasattr(cls, "_swappedbytes_"):
        raise InputError(f"{cls.__name__} is big-endian, and every target here is little-endian")
    if not is_python_struct(cls):
        code = cls._type_ if issubclass(cls, ctypes._SimpleCData) else "P"
        is_number = code in {*"bBhHiIlLqQfd?"}
        kind = KINDS[np.dtype(code).kind] if is_number else OTHER_CODES.get(code, "opaque")
        if issubclass(cls, FUNCTION):
            called = partial(_signature, getattr(cls, "_argtypes_", None), cls._restype_, target)
            return Scalar("fn", size, align, kind, follow=cache(called))
        pointee = getattr(cls, "_type_", None) if issubclass(cls, ctypes._Pointer) else POINTEES.get(code)
        follow = partial(_pointee, pointee, target) if kind == "pointer" else None
        return Scalar(cls.__name__, size, align, kind, follow=follow)
    fields = []
    for base, (name, inner, *width), descriptor in _declared_fields(cls):
        member, offset = _from_ctypes(inner, target), descriptor.offset
        field_align = min(member.align, getattr(base, "_pack_", 0) or member.align)
        is_anonymous = name in getattr(base, "_anonymous_", ())
        placed = Field(name, offset, member.size, field_align, inner.__name__, member, None, is_anonymous)
        if width:
            # Before Python 3.14, a bit-field's first bit is only in the low half of its `size`.
            skipped, first = divmod(getattr(descriptor, "bit_offset", descriptor.size & 0xFFFF), 8)
            placed = replace(
                placed, offset=offset + skipped, size=(first + width[0] + 7) // 8, bits=(first, width[0])
            )
        fields.append(placed)
    return Layout(cls.__name__, target, size, align, tuple(fields), issubclass(cls, ctypes.Union))


def _pointee(cls: Any, target: str) -> Type | None:
    return _from_ctypes(cls, target) if cls and ctypes.sizeof(cls) else None


def _signature(arguments: Any, result: Any, target: str) -> Signature:
    def read(cls: Any) -> Type | None:
        try:
            kind = None if cls is None else _from_ctypes(cls, target)
        except TypeError:
            raise InputError(f"{cls!r} converts its values in Python") from None
        # ctypes passes an array as C does.
        return _from_ctypes(ctypes.POINTER(cls), target) if isinstance(kind, Array) else kind

    *parameters, last = (
        Parameter("", getattr(each, "__name__", "None"), partial(read, each))
        for each in (*(arguments or ()), result)
    )
    return Signature(None if arguments is None else tuple(parameters), last, False)


def _foreign_signature(function: Any, target: str) -> Signature:
    """ctypes lets any function be variadic, and takes each to return an int, which is harmless where C returns none."""
    for written, value in vars(function).items():
        meant = get_close_matches(written.lower().strip("_"), ("argtypes", "restype"), n=1)
        if meant and _is_ignored(function, meant[0], value):
            raise Misspelt(f"it sets {written}, which ctypes ignores. Write {meant[0]}")
    signature = _signature(function.argtypes, function.restype, target)
    if function.restype is ctypes.c_int:
        signature = signature._replace(
            result=signature.result._replace(type_name="c_int, the default restype")
        )
    return signature._replace(is_variadic=None, may_return_nothing=function.restype is ctypes.c_int)


def _is_ignored(function: Any, meant: str, value: Any) -> bool:
    """Return whether a value is made of types, and would have changed `argtypes` or `restype` from its default."""
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(kind is None or hasattr(kind, "from_param") for kind in listed):
        return False
    if meant == "argtypes":
        return function.argtypes is None and value is not None
    return function.restype is ctypes.c_int and value is not ctypes.c_int


def _declared_fields(cls: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each field's class, entry and descriptor. A later field or a property may hide one, so a twin is asked."""
    for base in (each for each in reversed(cls.__mro__) if "_fields_" in vars(each)):
        entries = base._fields_
        descriptors = [vars(base).get(name) for name, *_ in entries]
        if len({id(each) for each in descriptors if hasattr(each, "offset")}) < len(entries):
            numbered = [(str(number), *rest) for number, (_, *rest) in enumerate(entries)]
            rules = {
                key: value for key, value in vars(base).items() if key in ("_pack_", "_align_", "_layout_")
            }
            twin = type(base)("Twin", base.__bases__, rules | {"_fields_": numbered})
            descriptors = [getattr(twin, name) for name, *_ in numbered]
        yield from ((base, *each) for each in zip(entries, descriptors, strict=True))
