"""The types that need no declaration: Rust's own, and those of std and libc that stand for C's."""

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
# Laid out as their one argument. The second kind may hold any bytes, so an Option of them needs a tag.
OPEN_WRAPPERS = ("MaybeUninit", "UnsafeCell", "Cell")
WRAPPERS = ("ManuallyDrop", "Wrapping", "Saturating", "Pin", "NonZero", *OPEN_WRAPPERS)
# These are as unsized as their argument.
CONTAINERS = ("ManuallyDrop", "UnsafeCell", "Cell", "RefCell", "Mutex", "RwLock")
MEASURES = ("size_of", "align_of")
PRIMITIVES = (
    *(f"{sign}{bits}" for sign in "ui" for bits in (8, 16, 32, 64, 128, "size")),
    "f32",
    "f64",
    "bool",
)
FROM_C = {
    "float": "f32",
    "double": "f64",
    "unsigned": "c_uint",
    "uint": "c_uint",
    "byte": "u8",
    "boolean": "bool",
}
FROM_C |= {name: f"c_{name}" for name in ("int", "long", "short", "void")}
POINTERS = ("NonNull", "Box", "AtomicPtr")
MARKERS = ("PhantomData", "PhantomPinned")
UNSIZED = ("str", "CStr", "OsStr", "Path")
UNSPECIFIED = ("Vec", "String", "CString", "Rc", "Arc", "Result", "HashMap", "BTreeMap", "Mutex", "RefCell")
# Which of the known names each module of the standard library has.
EXPORTS = {
    **dict.fromkeys(("result", "fmt", "io", "thread"), "Result"),
    "ffi": r"c_\w+|CStr|CString|OsStr", "raw": r"c_\w+", "mem": r"ManuallyDrop|MaybeUninit|\w+_of", "cell": r"\w*Cell",
    "num": r"Wrapping|Saturating|NonZero\w*", "pin": "Pin", "ptr": "NonNull", "boxed": "Box", "atomic": r"Atomic\w+",
    "marker": r"Phantom\w+", "option": "Option", "vec": "Vec", "string": "String", "rc": "Rc", "sync": "Arc|Mutex",
    "collections": r"\w+Map", "path": "Path", "prelude": r"Option|Result|Box|Vec|String|\w+_of",
}  # fmt: skip
MAX_SUGGESTED = 300
MARKER = Scalar("()", 0, 1, "opaque")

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


def scalar(name: str, target: Target) -> Scalar | None:
    """Return the built-in number of this name, if there is one."""
    if name in ("bool", "AtomicBool"):
        return Scalar(name, 1, 1, "bool")
    by_target = {
        "c_char": "i8" if target.char_is_signed else "u8",
        "c_long": f"i{8 * target.long}",
        "c_ulong": f"u{8 * target.long}",
        "wchar_t": "u16" if target.os == "windows" else "i32" if target.char_is_signed else "u32",
    }
    plain = (SAME_EVERYWHERE | by_target).get(name) or re.sub(
        r"^(NonZero|Atomic)([IU])", lambda m: m[2].lower(), name
    )
    if not re.fullmatch(r"[iu](8|16|32|64|128|size)|f(16|32|64)", plain):
        return None
    size = target.pointer if plain.endswith("size") else int(plain[1:]) // 8
    kinds: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float"}
    align = size if name.startswith("Atomic") else target.align_of(size)
    return Scalar(name, size, align, kinds[plain[0]], is_never_zero=name.startswith("NonZero"))


def is_known(name: str) -> bool:
    """Return whether a name means something with no declaration."""
    others = (*WRAPPERS, *POINTERS, *MARKERS, *UNSIZED, *UNSPECIFIED, *MEASURES, "Option", "c_void")
    return name in others or scalar(name, find_target(TARGETS[0])) is not None


def may_export(module: tuple[str, ...], name: str) -> bool:
    """Return whether a glob of a module from outside may bring one of the known names."""
    if module[0] not in LIBRARIES or name in PRIMITIVES or not is_known(name):
        return False
    if module[0] in ("libc", "cty"):
        return name.startswith("c_") or name.endswith("_t")
    return bool(re.fullmatch(EXPORTS.get("prelude" if "prelude" in module else module[-1], ""), name))


def library_name(path: tuple[str, ...]) -> str | None:
    """Return the last segment of a path from outside, if that is enough to know what it is."""
    is_c_type = len(path) > 1 and path[-2] in C_MODULES and path[-1].startswith("c_")
    return path[-1] if len(path) == 1 or (path and path[0] in LIBRARIES) or is_c_type else None


def suggestion(name: str, declared: Iterable[str]) -> str:
    """Return the end of a sentence with the type that was probably meant, or nothing."""
    known = [
        *PRIMITIVES,
        *SAME_EVERYWHERE,
        "c_char",
        "c_long",
        "c_ulong",
        "c_void",
        *islice(declared, MAX_SUGGESTED),
    ]
    shuffled = [
        each for each in known if len(each) == len(name) and sorted(each.lower()) == sorted(name.lower())
    ]
    nearest = [FROM_C[name]] if name in FROM_C else shuffled or get_close_matches(name, known, 1, 0.65)
    return "".join(f"; did you mean {each}?" for each in nearest[:1] if each != name)


def pointer(name: str, target: Target, is_never_zero: bool, follow: Callable[[], Any]) -> Scalar:
    """Return a thin pointer."""
    return Scalar(name, target.pointer, target.pointer, "pointer", is_never_zero=is_never_zero, follow=follow)
