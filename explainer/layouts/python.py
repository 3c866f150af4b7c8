"""Read a Python binding: ctypes structures and functions, NumPy dtypes, integers and enums."""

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
from explainer.layouts import parts, sources
from explainer.layouts.layout import Layout
from explainer.layouts.parts import FUNCTION_POINTER, Array, Field, Kind, Parameter, Scalar, Signature, Type
from explainer.layouts.sources import BindingConstant, Function, LayoutSource, MisspeltAttribute
from explainer.layouts.targets import host_target

NUMPY_KINDS: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float", "b": "bool"}
# The type codes of ctypes that NumPy does not share: characters and pointers.
CTYPES_KINDS: dict[str, Kind] = {"c": "signed", "u": "signed", **dict.fromkeys("zZPOX", "pointer")}
CTYPES_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
CTYPESGEN_TAG = re.compile(r"(?:struct|union)_(\w+)")
UNNAMED = "dtype"


def as_source(value: Any) -> LayoutSource:
    """Return an argument of `compare` as a source."""
    if _is_struct(value) or isinstance(value, ModuleType | list | tuple | dict):
        return PythonSource(value)
    if isinstance(value, LayoutSource):
        return value
    raise InputError(
        "compare takes what parse_c and parse_rust return, a ctypes.Structure or a dtype, or a module, list or dict "
        f"of those, not {type(value).__name__}"
    )


class PythonSource(LayoutSource):
    """One ctypes struct or dtype, or a module, list or dict of them."""

    def __init__(self, value: Any) -> None:
        self.is_single_struct = _is_struct(value)
        self._namespace = _by_name([value] if self.is_single_struct else value)
        self._structs = {}
        for name, member in self._namespace.items():
            if _is_struct(member) and (self.is_single_struct or _lists_fields(member)):
                self._structs[name] = member
        for name, struct in list(self._structs.items()):
            if not isinstance(struct, np.dtype) and (tag := CTYPESGEN_TAG.fullmatch(name)):
                self._structs.setdefault(tag[1], struct)
        self._nesting = sources.NestingLimit(_structs_inside)
        self._dtypes: dict[tuple[int, str], Type] = {}
        structs = self._structs.values()
        languages = {"NumPy" if isinstance(struct, np.dtype) else "ctypes" for struct in structs}
        self.language = languages.pop() if len(languages) == 1 else "Python"

    def struct_names(self, target: str) -> list[sources.NameGroup]:
        groups: dict[Any, list[str]] = {}
        for name, struct in self._structs.items():
            if not isinstance(struct, np.dtype):
                _require_host(target)
            groups.setdefault(name if isinstance(struct, np.dtype) else struct, []).append(name)
        return [tuple(group) for group in groups.values()]

    def layout(self, name: str, target: str) -> Layout:
        struct = self._structs[name]
        if written := _misspelt_fields(struct):
            message = f"it sets {written}, which ctypes ignores, so the struct is empty. Write _fields_"
            raise MisspeltAttribute(message)
        self._nesting.check(struct)
        is_dtype = isinstance(struct, np.dtype)
        layout = _from_dtype(struct, target, self._dtypes) if is_dtype else _from_ctypes(struct, target)
        if not isinstance(layout, Layout):
            raise InputError(f"the dtype {struct} has no fields to compare")
        return replace(layout, name=name)

    def has_alignment(self, name: str, target: str) -> bool:
        struct = self._structs[name]
        return not isinstance(struct, np.dtype) or (bool(struct.isalignedstruct) and target == host_target())

    def functions(self, target: str) -> Iterator[Function]:
        """Yield each CFUNCTYPE, and each function of a library that was looked up on import."""
        for name, value in self._namespace.items():
            is_function_type = isinstance(value, type) and issubclass(value, CTYPES_FUNCTION)
            if is_function_type and value is not CTYPES_FUNCTION:
                _require_host(target)
                yield Function(name, None, partial(_signature, value._argtypes_, value._restype_, target))
            for function in vars(value).values() if isinstance(value, ctypes.CDLL) else [value]:
                # A callback is a ctypes function too, but only a library's function has a name.
                if isinstance(function, CTYPES_FUNCTION) and (symbol := getattr(function, "__name__", "")):
                    _require_host(target)
                    yield Function(symbol, symbol, partial(_library_signature, function, target))

    def binding_constants(self, target: str) -> Iterator[BindingConstant]:
        for name, value in self._namespace.items():
            owner = name if isinstance(value, enum.EnumMeta) else ""
            members = value.__members__ if owner else {name: value}
            for key, member in members.items():
                number = member.value if isinstance(member, enum.Enum | ctypes._SimpleCData) else member
                if isinstance(number, int | np.integer) and not key.startswith("__"):
                    read = partial(sources.with_enum_width, int(number))
                    yield BindingConstant(owner, key, read, is_standalone=not owner)


def _by_name(value: Any) -> Mapping[str, Any]:
    """Return the contents of a module, list or dict, by name."""
    if not isinstance(value, list | tuple):
        return vars(value) if isinstance(value, ModuleType) else value
    if sum(isinstance(member, np.dtype) for member in value) > 1:
        raise InputError("a dtype has no name, so give several in a dict by their names in C")
    for member in value:
        if not _is_struct(member) and not isinstance(member, enum.EnumMeta | CTYPES_FUNCTION):
            raise InputError(f"the list has a {type(member).__name__}, not a ctypes structure or dtype")
    return {getattr(member, "__name__", UNNAMED): member for member in value}


def _require_host(target: str) -> None:
    if target != host_target():
        raise InputError(f"ctypes lays a struct out for this machine, so it cannot be compared on {target}")


def _is_struct(value: Any) -> bool:
    """Return whether `value` is a dtype, or a ctypes struct or union class."""
    if isinstance(value, type):
        return issubclass(value, ctypes.Structure | ctypes.Union)
    return isinstance(value, np.dtype)


def _lists_fields(struct: Any) -> bool:
    return hasattr(struct, "_fields_") or bool(getattr(struct, "names", None) or _misspelt_fields(struct))


def _structs_inside(struct: Any) -> Iterator[Any]:
    if isinstance(struct, np.dtype):
        yield from (struct[name].base for name in struct.names or () if struct[name].base.names)
        return
    for base in struct.__mro__:
        for _, inner, *_ in vars(base).get("_fields_", ()):
            while issubclass(inner, ctypes.Array):
                inner = inner._type_
            if _is_struct(inner):
                yield inner


def _misspelt_fields(struct: Any) -> str | None:
    """Return the attribute that lists the fields of a ctypes struct with no `_fields_`, if there is one."""
    if isinstance(struct, np.dtype) or hasattr(struct, "_fields_"):
        return None
    for name, value in vars(struct).items():
        match value:
            case [[str(), type(), *_], *_]:  # A list that starts with a name and a type.
                return str(name)
    return None


def _from_dtype(dtype: np.dtype[Any], target: str, known: dict[tuple[int, str], Type]) -> Type:
    """Return a dtype's type. The cache `known` goes by `id`, because hashing a dtype visits every nested field."""
    if (id(dtype), target) in known:
        return known[id(dtype), target]
    if dtype.subdtype:
        return parts.array_of(_from_dtype(dtype.base, target, known), dtype.shape)
    if dtype.fields is None:
        if dtype.str.startswith(">"):
            raise InputError(f"{dtype.str} is big-endian, and every target here is little-endian")
        if dtype.kind in "SV":
            return Array(Scalar("uint8", 1, 1, "unsigned"), dtype.itemsize)
        return Scalar(dtype.name, dtype.itemsize, dtype.alignment, NUMPY_KINDS.get(dtype.kind, "opaque"))
    fields = []
    for name in dtype.names or ():
        inner, offset = dtype.fields[name][:2]
        written = "struct" if inner.names else f"{inner.base.name}{list(inner.shape) or ''}"
        align = inner.alignment if dtype.isalignedstruct else 1
        fields.append(Field(name, offset, inner.itemsize, align, written, _from_dtype(inner, target, known)))
    known[id(dtype), target] = Layout(UNNAMED, target, dtype.itemsize, dtype.alignment, tuple(fields))
    return known[id(dtype), target]


# Each class must give the same object every time, or comparing a struct that points to itself would never end.
@lru_cache(maxsize=4096)
def _from_ctypes(cls: Any, target: str) -> Type:
    size, align = ctypes.sizeof(cls), ctypes.alignment(cls)
    if cls.__name__ == "String" and {entry[0] for entry in getattr(cls, "_fields_", ())} == {"raw", "data"}:
        return _from_ctypes(ctypes.c_char_p, target)  # ctypesgen's union for `char *`.
    if issubclass(cls, ctypes.Array):
        return Array(_from_ctypes(cls._type_, target), cls._length_)
    is_swapped = size > 1 and getattr(cls, "__ctype_be__", None) in cls.__mro__
    if is_swapped or hasattr(cls, "_swappedbytes_"):
        raise InputError(f"{cls.__name__} is big-endian, and every target here is little-endian")
    if _is_struct(cls):
        fields = tuple(_ctypes_fields(cls, target))
        return Layout(cls.__name__, target, size, align, fields, issubclass(cls, ctypes.Union))
    if issubclass(cls, CTYPES_FUNCTION):
        signature = partial(_signature, getattr(cls, "_argtypes_", None), cls._restype_, target)
        return Scalar(FUNCTION_POINTER, size, align, "pointer", follow=cache(signature))
    code = cls._type_ if issubclass(cls, ctypes._SimpleCData) else "P"
    kind = NUMPY_KINDS[np.dtype(code).kind] if code in "bBhHiIlLqQfd?" else CTYPES_KINDS.get(code, "opaque")
    follow = partial(_pointee, cls, target) if kind == "pointer" else None
    return Scalar(cls.__name__, size, align, kind, follow=follow)


def _ctypes_fields(cls: Any, target: str) -> Iterator[Field]:
    for base in reversed(cls.__mro__):
        entries = vars(base).get("_fields_", ())
        for (name, inner, *width), descriptor in zip(entries, _descriptors(base, entries), strict=True):
            type_ = _from_ctypes(inner, target)
            offset, size, bits = descriptor.offset, type_.size, None
            if width:
                # Before Python 3.14, a bit-field's first bit is only in the low half of its `size`.
                skipped, first = divmod(getattr(descriptor, "bit_offset", descriptor.size & 0xFFFF), 8)
                offset, size, bits = offset + skipped, (first + width[0] + 7) // 8, (first, width[0])
            align = min(type_.align, getattr(base, "_pack_", 0) or type_.align)
            is_anonymous = name in getattr(base, "_anonymous_", ())
            yield Field(name, offset, size, align, inner.__name__, type_, bits, is_anonymous)


def _descriptors(cls: Any, entries: Any) -> list[Any]:
    """Return the objects in which ctypes keeps the offsets of the fields that a class declares."""
    descriptors = [vars(cls).get(name) for name, *_ in entries]
    if len({id(descriptor) for descriptor in descriptors if hasattr(descriptor, "offset")}) == len(entries):
        return descriptors
    # A later field or a property hides one of them. Declare a copy of the class whose fields have unique names.
    numbered = [(str(number), *rest) for number, (_, *rest) in enumerate(entries)]
    rules = {key: value for key, value in vars(cls).items() if key in ("_pack_", "_align_", "_layout_")}
    copy = type(cls)("Copy", cls.__bases__, rules | {"_fields_": numbered})
    return [getattr(copy, name) for name, *_ in numbered]


def _pointee(pointer: Any, target: str) -> Type | None:
    if issubclass(pointer, ctypes.c_wchar_p):
        return _from_ctypes(ctypes.c_wchar, target)
    cls = getattr(pointer, "_type_", None) if issubclass(pointer, ctypes._Pointer) else None
    return _from_ctypes(cls, target) if cls and ctypes.sizeof(cls) else None


def _signature(argtypes: Any, restype: Any, target: str) -> Signature:
    def read(cls: Any) -> Type | None:
        try:
            type_ = None if cls is None else _from_ctypes(cls, target)
        except TypeError:
            raise InputError(f"{cls!r} converts its values in Python") from None
        # ctypes passes an array as a pointer, as C does.
        return _from_ctypes(ctypes.POINTER(cls), target) if isinstance(type_, Array) else type_

    def parameter(cls: Any) -> Parameter:
        return Parameter("", getattr(cls, "__name__", "None"), partial(read, cls))

    parameters = None if argtypes is None else tuple(map(parameter, argtypes))
    return Signature(parameters, parameter(restype), is_variadic=False)


def _library_signature(function: Any, target: str) -> Signature:
    """Return the signature of a function in a library. ctypes lets any such function be variadic."""
    for written, value in vars(function).items():
        meant = get_close_matches(written.lower().strip("_"), ("argtypes", "restype"), n=1)
        if meant and _would_change(function, meant[0], value):
            raise MisspeltAttribute(f"it sets {written}, which ctypes ignores. Write {meant[0]}")
    signature = _signature(function.argtypes, function.restype, target)._replace(is_variadic=None)
    if function.restype is not ctypes.c_int:
        return signature
    # By default ctypes reads an int result, which is harmless if the function returns void.
    result = signature.result._replace(type_name="c_int, the default restype")
    return signature._replace(result=result, may_return_nothing=True)


def _would_change(function: Any, attribute: str, value: Any) -> bool:
    """Return whether a value is made of types, and would have changed `argtypes` or `restype` from its default."""
    classes = value if isinstance(value, list | tuple) else [value]
    if not all(cls is None or hasattr(cls, "from_param") for cls in classes):
        return False
    if attribute == "argtypes":
        return function.argtypes is None and value is not None
    return function.restype is ctypes.c_int and value is not ctypes.c_int
