"""The types that need no declaration: Rust's own, and those of std and libc that stand for C's."""

import re

from explainer.layouts.parts import Kind, Scalar
from explainer.layouts.targets import Target

LIBRARIES = ("std", "core", "alloc", "libc", "cty")
# Laid out as their one argument.
WRAPPERS = ("MaybeUninit", "ManuallyDrop", "UnsafeCell", "Cell", "Wrapping", "Saturating", "Pin", "NonZero")
POINTERS = ("NonNull", "Box", "AtomicPtr")
MARKERS = ("PhantomData", "PhantomPinned")
UNSIZED = ("str", "CStr", "OsStr", "Path")
UNSPECIFIED = ("Vec", "String", "CString", "Rc", "Arc", "Result", "HashMap", "BTreeMap", "Mutex", "RefCell")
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
    return Scalar(name, size, size if name.startswith("Atomic") else target.align_of(size), kinds[plain[0]])


def pointer(name: str, target: Target) -> Scalar:
    """Return a thin pointer."""
    return Scalar(name, target.pointer, target.pointer, "pointer")
