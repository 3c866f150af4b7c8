"""Why a kernel cannot run, in one plain sentence."""

import operator
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from numba import types

from explainer.base.locations import Location
from explainer.base.report import InputError
from explainer.simulator.frontend.internals import (
    OPERATORS_TO_BUILTINS,
)

NO_ALLOCATION = "a kernel cannot allocate memory; use a tuple, cuda.local.array, or an array that it is given"
# The simulator has no arithmetic for these, so a call that fails on one may well compile.
UNSIMULATED_TYPES = (
    types.StringLiteral, types.UnicodeType, types.CharSeq, types.UnicodeCharSeq, types.Bytes,
    types.NPDatetime, types.NPTimedelta,
)  # fmt: skip


class NotRunnable(Exception):
    """The kernel cannot be run. `reason` says why, and does not mention the location.

    `location` starts as None, and is filled in by the first caller that knows the line.

    >>> print(CompileError("width is not defined", Location("sum.py", "reduce", 14)))
    line 14 of reduce: width is not defined
    """

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}" if self.location else self.reason


class CompileError(NotRunnable):
    """numba would not compile it."""


class Unsupported(NotRunnable):
    """numba may compile it, and the simulator lacks the feature that `reason` names."""

    def as_input_error(self) -> InputError:
        """Return the error that a user gets."""
        place = f" ({self.location})" if self.location else ""
        return InputError(
            f"the simulator does not support {self.reason}{place}. The kernel may be fine on a GPU"
        )


def in_words(type_: Any) -> str:
    """Return a numba type as a person would say it.

    >>> in_words(types.float32[:, :]), in_words(types.Tuple([types.literal(1), types.float64]))
    ('a 2-D array of float32', '(int64, float64)')
    """
    if isinstance(type_, types.Array):
        return f"a {'' if type_.mutable else 'read-only '}{type_.ndim}-D array of {in_words(type_.dtype)}"
    if isinstance(type_, types.BaseNamedTuple):
        return f"a {type_.instance_class.__name__}"
    if isinstance(type_, types.BaseTuple):
        return f"({', '.join(map(in_words, type_))})"
    if isinstance(type_, types.Optional):
        return f"{in_words(type_.type)} or None"
    names = {
        types.Record: "struct",
        types.NoneType: "None",
        types.StringLiteral: "text",
        types.List: "a list",
    }
    return next(
        (name for base, name in names.items() if isinstance(type_, base)), str(types.unliteral(type_))
    )


def nearest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """Return the end of a sentence that suggests a known name, or nothing."""
    public = {each.lower(): each for each in known if not each.startswith("_")}
    matches = get_close_matches(name.lower(), public, n=1)
    return "".join(f"; did you mean {prefix}{public[match]}?" for match in matches)


def failed_call(function: Any, name: str, arguments: Sequence[Any]) -> NotRunnable:
    """Return why no signature of a function or an operator takes these types."""
    flat = [
        part for type_ in arguments for part in (type_ if isinstance(type_, types.BaseTuple) else [type_])
    ]
    given = " and ".join(map(in_words, arguments)) or "no arguments"
    is_indexing = function in (operator.getitem, operator.setitem)
    if not is_indexing and any(
        isinstance(getattr(type_, "dtype", type_), UNSIMULATED_TYPES) for type_ in flat
    ):
        return Unsupported(f"{name} of {given}")
    if is_indexing:
        return _failed_index(*arguments)
    if function in (*OPERATORS_TO_BUILTINS, bool) and any(
        isinstance(type_, types.Array) for type_ in arguments
    ):
        return CompileError(
            "a kernel cannot compute with, compare or test a whole array; an index is missing"
        )
    if function in OPERATORS_TO_BUILTINS:
        return CompileError(f"{OPERATORS_TO_BUILTINS[function]} does not work on {given}")
    return CompileError(f"{name} cannot take {given}")


def _failed_index(target: Any, index: Any, value: Any = None) -> NotRunnable:
    parts = list(index) if isinstance(index, types.BaseTuple) else [index]
    if any(isinstance(part, types.Float) for part in parts):
        return CompileError(
            "the index is a float: / and math.floor give one, and so does a variable that is assigned both "
            "int64 and uint64; use // or int64()"
        )
    if not isinstance(target, types.Array):
        what = "assigned to by index" if value is not None else f"indexed by {in_words(index)}"
        return CompileError(f"{in_words(target)} cannot be {what}")
    if len(parts) > target.ndim:
        return CompileError(f"{len(parts)} indices are too many for {in_words(target)}")
    if value is None or not all(isinstance(part, types.Integer | types.SliceType) for part in parts):
        return CompileError(f"{in_words(target)} cannot be indexed by {in_words(index)}")
    return CompileError(f"{in_words(value)} cannot be stored in {in_words(target)}")


def from_numba(error: Exception) -> NotRunnable:
    """Return the gist of one of numba's own errors."""
    text = re.sub(r"\x1b\[[\d;]*m|Failed in \w+ mode pipeline \(step: [^\n]*\)", "", str(error)).strip()
    if found := re.search(r"Cannot unify (.+?) and (.+?) for '([^'.]+)", text):
        name = "this value" if found[3].startswith("$") else found[3]
        one, other = (
            re.sub(
                r"^Literal\[int\].*", "int64", re.sub(r"^array\((\w+), (\d)d.*", r"a \2-D array of \1", type_)
            )
            for type_ in found.groups()[:2]
        )
        return CompileError(f"{name} is {one} on one path and {other} on another, and no one type holds both")
    if found := re.search(r"wrong tuple length.*expected (\d+), got (\d+)", text):
        return CompileError(f"{found[2]} values cannot be unpacked into {found[1]} names")
    if "failed to unpack none" in text:
        return CompileError("None cannot be unpacked; is a function's return missing?")
    if "Unsupported constraint encountered: raise" in text:
        return CompileError("an exception in a kernel can carry only constants")
    if "Can't unify return type" in text:
        return CompileError("its return statements give values that no one type holds")
    first = text.splitlines()[0].rstrip(":. ") if text else type(error).__name__
    return CompileError(f"numba cannot compile this: {first[:200]}")
