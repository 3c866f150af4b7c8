"""The Rust types that need no declaration: the primitives, and the well-known types of std and libc."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any

from explainer.layouts.parts import Kind, Scalar
from explainer.layouts.targets import TARGETS, Target, find_target

LIBRARIES = ("std", "core", "alloc", "libc", "cty")
# Crates keep C's types in modules of these names.
C_MODULES = ("ctypes", "c_types", "raw", "ffi")
# A wrapper is laid out as its argument. Some may hold any bytes, so an Option of one needs a tag.
ANY_BYTES_WRAPPERS = ("MaybeUninit", "UnsafeCell", "Cell")
WRAPPERS = ("ManuallyDrop", "Wrapping", "Saturating", "Pin", "NonZero", *ANY_BYTES_WRAPPERS)
# These are unsized if their argument is.
CONTAINERS = ("ManuallyDrop", "UnsafeCell", "Cell", "RefCell", "Mutex", "RwLock")
SIZE_FUNCTIONS = ("size_of", "align_of")
INTEGERS = tuple(f"{sign}{bits}" for sign in "ui" for bits in (8, 16, 32, 64, 128, "size"))
PRIMITIVES = (*INTEGERS, "f32", "f64", "bool")
POINTERS = ("NonNull", "Box", "AtomicPtr")
MARKERS = ("PhantomData", "PhantomPinned")
UNSIZED = ("str", "CStr", "OsStr", "Path")
UNSPECIFIED = ("Vec", "String", "CString", "Rc", "Arc", "Result", "HashMap", "BTreeMap", "Mutex", "RefCell")
# Which of the known names each module of the standard library exports.
EXPORTS = {
    **dict.fromkeys(("result", "fmt", "io", "thread"), "Result"),
    "ffi": r"c_\w+|CStr|CString|OsStr",
    "raw": r"c_\w+",
    "mem": r"ManuallyDrop|MaybeUninit|\w+_of",
    "cell": r"\w*Cell",
    "num": r"Wrapping|Saturating|NonZero\w*",
    "ptr": "NonNull",
    "boxed": "Box",
    "atomic": r"Atomic\w+",
    "marker": r"Phantom\w+",
    "sync": "Arc|Mutex",
    "collections": r"\w+Map",
    "prelude": r"Option|Result|Box|Vec|String|\w+_of",
    **{name.lower(): name for name in ("Pin", "Option", "Vec", "String", "Rc", "Path")},
}
# The primitive behind each of C's types that is the same on every target.
SAME_EVERYWHERE = {
    "c_schar": "i8",
    "c_uchar": "u8",
    "c_short": "i16",
    "c_ushort": "u16",
    "c_int": "i32",
    "c_uint": "u32",
    "c_longlong": "i64",
    "c_ulonglong": "u64",
    "c_float": "f32",
    "c_double": "f64",
    "char": "u32",
    **dict.fromkeys(("size_t", "uintptr_t", "c_size_t"), "usize"),
    **dict.fromkeys(("ssize_t", "intptr_t", "ptrdiff_t", "c_ssize_t", "c_ptrdiff_t"), "isize"),
    **{f"{sign}int{bits}_t": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
# What to suggest for a type name from another language.
SUGGESTIONS = {"float": "f32", "double": "f64", "unsigned": "c_uint", "byte": "u8", "boolean": "bool"}
SUGGESTIONS |= {name: f"c_{name}" for name in ("int", "uint", "long", "short", "void")}
MAX_SUGGESTION_CANDIDATES = 300
UNIT = Scalar("()", 0, 1, "opaque")


def scalar(name: str, target: Target) -> Scalar | None:
    """Return the built-in number of this name, if there is one."""
    if name in ("bool", "AtomicBool"):
        return Scalar(name, 1, 1, "bool")
    by_target = {
        "c_char": "i8" if target.char_is_signed else "u8",
        "c_long": f"i{8 * target.long}",
        "c_ulong": f"u{8 * target.long}",
        "wchar_t": "i32" if target.char_is_signed else "u32",
    }
    if target.os == "windows":
        by_target["wchar_t"] = "u16"
    unwrapped = re.sub(r"^(NonZero|Atomic)([IU])", lambda match: match[2].lower(), name)
    plain = by_target.get(name) or SAME_EVERYWHERE.get(name, unwrapped)
    if not re.fullmatch(r"[iu](8|16|32|64|128|size)|f(16|32|64)", plain):
        return None
    size = target.pointer if plain.endswith("size") else int(plain[1:]) // 8
    kinds: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float"}
    align = size if name.startswith("Atomic") else target.align_of(size)
    return Scalar(name, size, align, kinds[plain[0]], is_never_zero=name.startswith("NonZero"))


def is_known(name: str) -> bool:
    """Return whether a name means something with no declaration."""
    others = (*WRAPPERS, *POINTERS, *MARKERS, *UNSIZED, *UNSPECIFIED, *SIZE_FUNCTIONS, "Option", "c_void")
    return name in others or scalar(name, find_target(TARGETS[0])) is not None


def may_export(module: tuple[str, ...], name: str) -> bool:
    """Return whether a glob import of an external module may import one of the known names."""
    if module[0] not in LIBRARIES or name in PRIMITIVES or not is_known(name):
        return False
    if module[0] in ("libc", "cty"):
        return name.startswith("c_") or name.endswith("_t")
    return bool(re.fullmatch(EXPORTS.get("prelude" if "prelude" in module else module[-1], ""), name))


def library_name(path: tuple[str, ...]) -> str | None:
    """Return the last segment of an external path, if that is enough to know what it is."""
    is_c_type = len(path) > 1 and path[-2] in C_MODULES and path[-1].startswith("c_")
    return path[-1] if len(path) == 1 or (path and path[0] in LIBRARIES) or is_c_type else None


def suggestion(name: str, declared: Iterable[str]) -> str | None:
    """Return the type that was probably meant by an unknown name, if there is one."""
    if name in SUGGESTIONS:
        return SUGGESTIONS[name]
    known = [*PRIMITIVES, *SAME_EVERYWHERE, "c_char", "c_long", "c_ulong", "c_void"]
    known += islice(declared, MAX_SUGGESTION_CANDIDATES)
    anagrams = [other for other in known if sorted(other.lower()) == sorted(name.lower())]
    matches = anagrams or get_close_matches(name, known, n=1, cutoff=0.65)
    return matches[0] if matches and matches[0] != name else None


def pointer(name: str, target: Target, is_never_zero: bool, follow: Callable[[], Any]) -> Scalar:
    """Return a thin pointer."""
    return Scalar(name, target.pointer, target.pointer, "pointer", is_never_zero=is_never_zero, follow=follow)
