"""Where a target puts a value that is passed or returned. Two types with the same bytes may go to different places.

Each rule gives a description, and two types are passed alike if their descriptions are equal.
"""

from typing import NamedTuple, TypeGuard

from explainer.layouts.parts import Array, Scalar, Struct, Type
from explainer.layouts.targets import Target

INTEGER, FLOAT, MEMORY = "an integer register", "a floating-point register", "memory"
LARGEST_IN_REGISTERS = 64  # Four long doubles, on AArch64.
ARM64_ARGUMENT_REGISTERS = 8
LONG_DOUBLE = ("long double", "c_longdouble")
COMPLEX = ("_Complex float", "_Complex double", "c_float_complex", "c_double_complex")


class Slot(NamedTuple):
    """A parameter or the result of a call. `words_before` is how many registers earlier parameters may have taken."""

    target: Target
    convention: str
    is_result: bool = False
    words_before: int = 0


class Piece(NamedTuple):
    """A number inside a value. `register` is the kind that it needs, or else the name of a type with no known rule."""

    offset: int
    size: int
    align: int
    register: str


def how_passed(kind: Type, slot: Slot) -> str:
    """Return where a value goes, in words that can follow "passed" or "returned"."""
    pieces = _pieces(kind, {}) if kind.size <= LARGEST_IN_REGISTERS or _holds_one_number(kind) else set()
    place = f"in {_place(kind, pieces, slot)}"
    if kind.align > slot.target.pointer and slot.target.arch != "x86" and not slot.is_result:
        place += f", aligned to {kind.align}"
    if is_plain_number(kind) and kind.size < 4 and _extends_small_integers(slot):
        place += {"signed": ", sign-extended", "float": ""}.get(kind.kind, ", zero-extended")
    return place


def _place(kind: Type, pieces: set[Piece], slot: Slot) -> str:
    arch, is_number = slot.target.arch, is_plain_number(kind)
    registers = {piece.register for piece in pieces}
    if slot.convention == "win64" and not is_number:
        return INTEGER if kind.size in (1, 2, 4, 8) else MEMORY
    if slot.convention == "sysv64" and kind.size > 16 and not is_number:
        return MEMORY
    if unknown := sorted(registers - {INTEGER, FLOAT}):
        return f"a way that depends on {' and '.join(unknown)}"
    if slot.convention == "sysv64":
        return _system_v(kind, pieces)
    if arch == "x86" and slot.convention in ("C", "stdcall") and not slot.is_result:
        return MEMORY
    if is_number:
        return registers.pop()
    if arch == "x86" and slot.convention in ("C", "stdcall"):
        is_small = slot.target.os == "windows" or (isinstance(kind, Scalar) and kind.name in COMPLEX)
        return INTEGER if is_small and kind.size in (1, 2, 4, 8) else MEMORY
    if arch in ("arm", "aarch64") and slot.convention == "C":
        return _arm(kind, pieces, slot)
    if arch == "wasm32":
        return registers.pop() if _holds_one_number(kind) else MEMORY
    if arch == "nvptx64":
        return MEMORY
    # For a rare convention, structs are only known to go alike if their floats are in the same places.
    floats = sorted(piece.offset for piece in pieces if piece.register == FLOAT)
    return f"a struct with floats at offsets {floats}{' and integers' if INTEGER in registers else ''}"


def _system_v(kind: Type, pieces: set[Piece]) -> str:
    """Each eight bytes go in one register, which is an integer register if any number in them is an integer."""
    if any(piece.offset % piece.align for piece in pieces):
        return MEMORY
    places = []
    for start in range(0, kind.size, 8):
        needed = {piece.register for piece in pieces if start - piece.size < piece.offset < start + 8}
        if needed:
            places.append(INTEGER if INTEGER in needed else FLOAT)
    return " and ".join(places) or "no register"


def _arm(kind: Type, pieces: set[Piece], slot: Slot) -> str:
    """Up to four floats of one size, with nothing else and no padding, each get a floating-point register."""
    is_uniform = len({(piece.register, piece.size) for piece in pieces}) == 1
    is_all_floats = sum(piece.size for piece in pieces if piece.register == FLOAT) == kind.size
    if is_uniform and is_all_floats and len(pieces) <= 4:
        return FLOAT if len(pieces) == 1 else f"{len(pieces)} floating-point registers"
    if slot.target.arch == "arm":
        return MEMORY if slot.is_result and kind.size > 4 else INTEGER
    if slot.target.os == "macos" and kind.size < 8 and slot.words_before >= ARM64_ARGUMENT_REGISTERS:
        return "eight bytes of the stack"  # Where a number takes only its own size.
    return MEMORY if kind.size > 16 else INTEGER


def _extends_small_integers(slot: Slot) -> bool:
    """Return whether whoever receives an integer of one or two bytes may rely on its being widened to four."""
    if slot.convention == "win64" or (slot.is_result and slot.target.arch in ("x86", "x86_64")):
        return False
    return slot.target.arch != "aarch64" or slot.target.os == "macos"


def is_plain_number(kind: Type) -> TypeGuard[Scalar]:
    """Return whether a type is passed as one number or pointer, and not as a struct."""
    return isinstance(kind, Scalar) and not kind.is_in_a_struct and kind.name not in COMPLEX


def _holds_one_number(kind: Type) -> bool:
    if isinstance(kind, Array):
        return kind.length == 1 and _holds_one_number(kind.element)
    if isinstance(kind, Struct):
        fields = [field for field in kind.fields if field.size]
        return len(fields) == 1 and fields[0].size == kind.size and _holds_one_number(fields[0].type)
    return kind.name not in COMPLEX


def _pieces(kind: Type, known: dict[int, set[Piece]]) -> set[Piece]:
    """Return the numbers in a type. `known` keeps unions of unions from taking exponential time."""
    if not kind.size:
        return set()
    if isinstance(kind, Scalar):
        if kind.name in COMPLEX:
            return {Piece(offset, kind.size // 2, kind.align, FLOAT) for offset in (0, kind.size // 2)}
        return {Piece(0, kind.size, kind.align, _register(kind))}
    if id(kind) not in known:
        if isinstance(kind, Array):
            parts = [(index * kind.element.size, kind.element) for index in range(kind.length)]
        else:
            parts = [(field.offset, field.type) for field in kind.fields]
        known[id(kind)] = {
            piece._replace(offset=offset + piece.offset)
            for offset, part in parts
            for piece in _pieces(part, known)
        }
    return known[id(kind)]


def _register(kind: Scalar) -> str:
    if kind.name in LONG_DOUBLE:
        return FLOAT if kind.size == 8 else "long double"
    return {"float": FLOAT, "opaque": kind.name}.get(kind.kind, INTEGER)
