"""Work out where a target puts an argument or a result: in which kinds of register, or in memory.

Two types with the same bytes can be passed differently, and then a binding corrupts the call.
"""

from enum import Enum
from typing import NamedTuple, TypeGuard

from explainer.layouts.parts import Array, Scalar, Struct, Type
from explainer.layouts.targets import Target

LARGEST_IN_REGISTERS = 64  # Four long doubles, on AArch64.
ARM64_ARGUMENT_REGISTERS = 8
LONG_DOUBLE = ("long double", "c_longdouble")
COMPLEX = ("_Complex float", "_Complex double", "c_float_complex", "c_double_complex")


class PassedIn(Enum):
    """Where a value, or one part of it, is passed."""

    INTEGER = "an integer register"
    FLOAT = "a floating-point register"
    MEMORY = "memory"
    STACK_SLOT = "eight bytes of the stack"


INTEGER, FLOAT, MEMORY, STACK_SLOT = PassedIn


class CallSlot(NamedTuple):
    """A parameter or the result of a call. `registers_before` is how many the earlier parameters may have taken."""

    target: Target
    convention: str
    is_result: bool = False
    registers_before: int = 0


class ScalarPiece(NamedTuple):
    """A number inside a value. `register` is the kind that it needs, or the name of its type if no rule is known."""

    offset: int
    size: int
    align: int
    register: PassedIn | str


class Passing(NamedTuple):
    """How a value is passed. Two types are passed alike if these are equal."""

    places: list[PassedIn]
    unknown_types: list[str] | None = None
    float_offsets: list[int] | None = None
    """Set for a rare convention. There, structs are only known to be passed alike if these are equal."""
    align: int | None = None
    is_sign_extended: bool | None = None
    """None if the value is not extended at all."""

    def __str__(self) -> str:
        if self.unknown_types:
            text = f"in a way that depends on {' and '.join(self.unknown_types)}"
        elif self.float_offsets is not None:
            text = f"in a struct with floats at offsets {self.float_offsets}{' and integers' if self.places else ''}"
        elif self.places.count(FLOAT) > 1:
            text = f"in {len(self.places)} floating-point registers"
        else:
            text = f"in {' and '.join(place.value for place in self.places) or 'no register'}"
        if self.align:
            text += f", aligned to {self.align}"
        if self.is_sign_extended is not None:
            text += ", sign-extended" if self.is_sign_extended else ", zero-extended"
        return text


def how_passed(type_: Type, slot: CallSlot) -> Passing:
    """Return how a value of a type is passed in a slot."""
    may_use_registers = type_.size <= LARGEST_IN_REGISTERS or _holds_one_number(type_)
    passing = _by_convention(type_, _pieces(type_, {}) if may_use_registers else set(), slot)
    if type_.align > slot.target.pointer and slot.target.arch != "x86" and not slot.is_result:
        passing = passing._replace(align=type_.align)
    if is_plain_number(type_) and type_.size < 4 and type_.kind != "float" and _extends_small_integers(slot):
        passing = passing._replace(is_sign_extended=type_.kind == "signed")
    return passing


def _by_convention(type_: Type, pieces: set[ScalarPiece], slot: CallSlot) -> Passing:
    arch, is_number = slot.target.arch, is_plain_number(type_)
    is_x86_stack_call = arch == "x86" and slot.convention in ("C", "stdcall")
    registers = [piece.register for piece in pieces if isinstance(piece.register, PassedIn)]
    if slot.convention == "win64" and not is_number:
        return Passing([INTEGER if type_.size in (1, 2, 4, 8) else MEMORY])
    if slot.convention == "sysv64" and type_.size > 16 and not is_number:
        return Passing([MEMORY])
    if unknown_types := {piece.register for piece in pieces if isinstance(piece.register, str)}:
        return Passing([], sorted(unknown_types))
    if slot.convention == "sysv64":
        return Passing(_system_v(type_, pieces))
    if is_x86_stack_call and not slot.is_result:
        return Passing([MEMORY])
    if is_number or (arch == "wasm32" and _holds_one_number(type_)):
        return Passing(registers)
    if is_x86_stack_call:
        is_complex = isinstance(type_, Scalar) and type_.name in COMPLEX
        may_use_registers = slot.target.os == "windows" or is_complex
        return Passing([INTEGER if may_use_registers and type_.size in (1, 2, 4, 8) else MEMORY])
    if arch in ("arm", "aarch64") and slot.convention == "C":
        return Passing(_arm(type_, pieces, slot))
    if arch in ("wasm32", "nvptx64"):
        return Passing([MEMORY])
    float_offsets = sorted(piece.offset for piece in pieces if piece.register == FLOAT)
    return Passing([INTEGER] if INTEGER in registers else [], float_offsets=float_offsets)


def _system_v(type_: Type, pieces: set[ScalarPiece]) -> list[PassedIn]:
    """Each eight bytes go in one register, which is an integer register if any number in them is an integer."""
    if any(piece.offset % piece.align for piece in pieces):
        return [MEMORY]
    places = []
    for start in range(0, type_.size, 8):
        if needed := {piece.register for piece in pieces if start - piece.size < piece.offset < start + 8}:
            places.append(INTEGER if INTEGER in needed else FLOAT)
    return places


def _arm(type_: Type, pieces: set[ScalarPiece], slot: CallSlot) -> list[PassedIn]:
    """Up to four floats of one size, with nothing else and no padding, each get a floating-point register."""
    is_uniform = len({(piece.register, piece.size) for piece in pieces}) == 1
    is_all_floats = sum(piece.size for piece in pieces if piece.register == FLOAT) == type_.size
    if is_uniform and is_all_floats and len(pieces) <= 4:
        return [FLOAT] * len(pieces)
    if slot.target.arch == "arm":
        return [MEMORY if slot.is_result and type_.size > 4 else INTEGER]
    if slot.target.os == "macos" and type_.size < 8 and slot.registers_before >= ARM64_ARGUMENT_REGISTERS:
        return [STACK_SLOT]  # A plain number there takes only its own size.
    return [MEMORY if type_.size > 16 else INTEGER]


def _extends_small_integers(slot: CallSlot) -> bool:
    """Return whether the receiver of a 1-byte or 2-byte integer may assume that it was extended to 4 bytes."""
    if slot.convention == "win64" or (slot.is_result and slot.target.arch in ("x86", "x86_64")):
        return False
    return slot.target.arch != "aarch64" or slot.target.os == "macos"


def is_plain_number(type_: Type) -> TypeGuard[Scalar]:
    """Return whether a type is passed as one number or pointer, and not as a struct."""
    return isinstance(type_, Scalar) and not type_.is_in_a_struct and type_.name not in COMPLEX


def _holds_one_number(type_: Type) -> bool:
    if isinstance(type_, Array):
        return type_.length == 1 and _holds_one_number(type_.element)
    if isinstance(type_, Struct):
        fields = [field for field in type_.fields if field.size]
        return len(fields) == 1 and fields[0].size == type_.size and _holds_one_number(fields[0].type)
    return type_.name not in COMPLEX


def _pieces(type_: Type, known: dict[int, set[ScalarPiece]]) -> set[ScalarPiece]:
    """Return the numbers in a type. The cache `known` keeps unions of unions from taking exponential time."""
    if not type_.size:
        return set()
    if isinstance(type_, Scalar):
        if type_.name in COMPLEX:
            half = type_.size // 2
            return {ScalarPiece(offset, half, type_.align, FLOAT) for offset in (0, half)}
        return {ScalarPiece(0, type_.size, type_.align, _register(type_))}
    if id(type_) not in known:
        if isinstance(type_, Array):
            parts = [(index * type_.element.size, type_.element) for index in range(type_.length)]
        else:
            parts = [(field.offset, field.type) for field in type_.fields]
        pieces = known[id(type_)] = set()
        for offset, part in parts:
            pieces.update(piece._replace(offset=offset + piece.offset) for piece in _pieces(part, known))
    return known[id(type_)]


def _register(scalar: Scalar) -> PassedIn | str:
    if scalar.name in LONG_DOUBLE:
        return FLOAT if scalar.size == 8 else "long double"
    if scalar.kind == "opaque":
        return scalar.name
    return FLOAT if scalar.kind == "float" else INTEGER
