"""Explain why a struct of the catalog has a Rust trait or lacks it, from the types of its fields."""

from collections.abc import Sequence
from typing import NamedTuple

from explainer.layouts.parts import Kind, Struct, scalars_in

ONLY_WITHOUT_FLOATS = ("Eq", "Ord", "Hash")
COMPARISONS = ("PartialEq", "PartialOrd", *ONLY_WITHOUT_FLOATS)
REASONS = {
    ("Clone", "Copy"): "it owns nothing, so a copy of its bytes is a whole copy",
    ("Debug",): "each field can be printed",
    ("Default",): "the crate gives it a starting value: zeros, and its own tag if it has one",
    COMPARISONS: "every field is an integer, and integers compare exactly",
    ("StructuralEq", "StructuralPartialEq"): "its equality is derived, field by field",
    ("Unpin", "UnwindSafe", "RefUnwindSafe"): "the compiler grants these to plain data",
    ("TaggedStructure",): "its first field names its type, so it can be a link in a p_next chain",
}


class Trait(NamedTuple):
    """Whether a struct has a trait, and why. `is_listed` says whether its crate's page shows that."""

    holds: bool
    reason: str
    is_listed: bool


def explain_traits(layout: Struct, listed: Sequence[str]) -> dict[str, Trait]:
    """Return the listed traits, and what the fields imply about Send, Sync, Eq, Ord and Hash."""
    traits: dict[str, Trait] = {}
    for names, reason in REASONS.items():
        traits |= {name: Trait(True, reason, True) for name in names if name in listed}
    pointer = _first_field_with(layout, "pointer")
    for name in ("Send", "Sync"):
        if pointer and name in listed:
            reason = (
                f"{pointer} is a raw pointer, which rules these out, but the crate asserts them: unsafe impl"
            )
        elif pointer:
            reason = (
                f"{pointer} is a raw pointer, and the compiler cannot tell who else uses what it points at"
            )
        else:
            reason = "it holds no raw pointer, so the compiler grants these"
        traits[name] = Trait(name in listed or not pointer, reason, name in listed or f"!{name}" in listed)
    if number := _first_field_with(layout, "float"):
        reason = f"{number} holds floats, and NaN is not equal to itself"
        traits |= dict.fromkeys(ONLY_WITHOUT_FLOATS, Trait(False, reason, False))
    return traits


def _first_field_with(layout: Struct, kind: Kind) -> str | None:
    for member in layout.fields:
        if any(scalar.kind == kind for scalar in scalars_in(member.type)):
            return member.name
    return None
