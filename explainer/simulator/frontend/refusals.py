"""The errors for a kernel that cannot be run, and the sentences that explain them.

This is the only file that reads the text of numba's error messages. It has to: numba raises one exception class
for most mistakes, with no field for the cause or the types, and sometimes none for the line.
"""

import inspect
import operator
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import numpy as np
from numba import types

from explainer.base.locations import Location
from explainer.base.report import InputError
from explainer.simulator.frontend.internals import OPERATORS_TO_BUILTINS, errors

NO_ALLOCATION = "a kernel cannot allocate memory; use a tuple, cuda.local.array or an array argument"
STRING_TYPES = (types.StringLiteral, types.UnicodeType, types.CharSeq, types.UnicodeCharSeq, types.Bytes)
# The simulator cannot compute with these. numba can, so a failed call on one is not the user's mistake.
UNSIMULATED_TYPES = (*STRING_TYPES, types.NPDatetime, types.NPTimedelta)
TYPE_NAMES = {
    types.Record: "struct",
    types.NoneType: "None",
    types.StringLiteral: "text",
    types.List: "a list",
}
# What to say if numba's message contains these words.
EXPLANATIONS = {
    "failed to unpack none": "None cannot be unpacked; is a function's return statement missing?",
    "Unsupported constraint encountered: raise": "an exception in a kernel can have only constants as its arguments",
    "Can't unify return type": "the function's return statements give values of incompatible types",
}


class NotRunnable(Exception):
    """The kernel cannot be run. `reason` says why, and does not mention the location.

    `location` starts as None, and is filled in by the first caller that knows the line.

    >>> print(CompileError("width is not defined", Location("sum.py", "reduce", 14)))
    line 14 of reduce: width is not defined
    """

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason)
        self.reason, self.location = reason, location

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}" if self.location else self.reason


class CompileError(NotRunnable):
    """The kernel has a mistake: numba would not compile it for a GPU either."""


class BadBytecode(CompileError):
    """The kernel has a statement that numba cannot even read, such as an `import`."""


class Unsupported(NotRunnable):
    """numba may compile the kernel, but the simulator does not have the feature that `reason` names."""

    def as_input_error(self) -> InputError:
        """Return the error to show to the user."""
        feature = f"{self.reason} ({self.location})" if self.location else self.reason
        return InputError(f"the simulator does not support {feature}. The kernel may be fine on a GPU")


def in_words(type_: Any) -> str:
    """Return a numba type as a person would say it.

    >>> in_words(types.float32[:, :]), in_words(types.Tuple([types.literal(1), types.float64]))
    ('a 2-D array of float32', '(int64, float64)')
    """
    if isinstance(type_, types.Array):
        return f"{'a' if type_.mutable else 'a read-only'} {type_.ndim}-D array of {in_words(type_.dtype)}"
    if isinstance(type_, types.BaseNamedTuple):
        return f"a {type_.instance_class.__name__}"
    if isinstance(type_, types.BaseTuple):
        return f"({', '.join(map(in_words, type_))})"
    if isinstance(type_, types.Optional):
        return f"{in_words(type_.type)} or None"
    return TYPE_NAMES.get(type(type_)) or str(types.unliteral(type_))


def all_in_words(argument_types: Iterable[Any]) -> str:
    """Return the types of a call's arguments, as in "int64 and float32"."""
    return " and ".join(map(in_words, argument_types)) or "no arguments"


def member_types(type_: Any) -> list[Any]:
    """Return the types in a tuple. Any other type counts as a tuple of one member, as it does in an index."""
    return list(type_) if isinstance(type_, types.BaseTuple) else [type_]


def suggestion(name: str, known_names: Iterable[str], prefix: str = "") -> str:
    """Return "; did you mean ...?" if a known name is similar to this one, or else an empty string."""
    public = {known.lower(): known for known in known_names if not known.startswith("_")}
    matches = get_close_matches(name.lower(), public, n=1)
    return f"; did you mean {prefix}{public[matches[0]]}?" if matches else ""


def missing_attribute(type_: Any, attribute: str) -> CompileError:
    """Return the error for an attribute that a type does not have."""
    known = [*getattr(type_, "fields", ()), *getattr(getattr(type_, "dtype", None), "fields", ())]
    if isinstance(type_, types.Array):
        known += ["shape", "size", "ndim", "dtype", "strides"]
    hint = suggestion(attribute, known)
    if not hint and hasattr(type_, "fields"):
        hint = f"; it has {', '.join(known[:12])}"
    return CompileError(f"{in_words(type_)} has no {attribute} in a kernel{hint}")


def why_unusable(value: Any, name: str) -> NotRunnable:
    """Return the error for a global that is not in the table of names, and that numba has no type for."""
    module = getattr(value, "__module__", None) or ""
    if module.startswith("numba.") and name.rpartition(".")[2] != "prange":
        return Unsupported(name)
    is_foreign = type(value).__module__.startswith(("numba.", "cupy", "ctypes"))
    if is_foreign or isinstance(value, np.generic | np.ndarray):
        return Unsupported(f"{name}, a {type(value).__name__}")
    is_from_library = module.partition(".")[0] in {*sys.stdlib_module_names, "numpy", "scipy"}
    if inspect.isfunction(value) and not is_from_library:
        return CompileError(f"{name} is a plain Python function; put @cuda.jit(device=True) above it")
    if callable(value):
        return CompileError(f"{name} cannot be called in a kernel")
    return CompileError(f"{name} is a {type(value).__name__}, which a kernel cannot use")


def failed_operation(function: Any, argument_types: Sequence[Any]) -> NotRunnable:
    """Return the error for something that numba's own rules reject: a cast, a loop, an operator or a call."""
    if isinstance(function, types.NumberClass):
        return failed_call(None, str(function.instance_type), argument_types)
    if isinstance(function, str):
        return CompileError(f"{in_words(argument_types[0])} cannot be looped over or unpacked")
    if not isinstance(function, types.Type):
        return failed_call(function, function.__name__, argument_types)
    return CompileError(f"{in_words(function)} cannot be called with {in_words(types.Tuple(argument_types))}")


def failed_call(function: Any, name: str, argument_types: Sequence[Any]) -> NotRunnable:
    """Return the error for a function or an operator that does not accept these types."""
    if function in (operator.getitem, operator.setitem):
        return _failed_index(*argument_types)
    given = all_in_words(argument_types)
    members = [member for type_ in argument_types for member in member_types(type_)]
    if any(isinstance(getattr(member, "dtype", member), UNSIMULATED_TYPES) for member in members):
        return Unsupported(f"{name} of {given}")
    has_array = any(isinstance(type_, types.Array) for type_ in argument_types)
    if has_array and function in (*OPERATORS_TO_BUILTINS, bool):
        return CompileError(
            "a kernel cannot compute with, compare or test a whole array; an index is missing"
        )
    if function in OPERATORS_TO_BUILTINS:
        return CompileError(f"{OPERATORS_TO_BUILTINS[function]} does not work on {given}")
    return CompileError(f"{name} cannot take {given}")


def _failed_index(container: Any, index: Any, stored: Any = None) -> NotRunnable:
    indices = member_types(index)
    if any(isinstance(part, types.Float) for part in indices):
        return CompileError(
            "the index is a float, but it must be an integer; use // or int64(). In a kernel, / and math.floor "
            "give a float, and so does a variable that is assigned both int64 and uint64"
        )
    if not isinstance(container, types.Array):
        action = f"indexed by {in_words(index)}" if stored is None else "assigned to by index"
        return CompileError(f"{in_words(container)} cannot be {action}")
    if len(indices) > container.ndim:
        return CompileError(f"{len(indices)} indices are too many for {in_words(container)}")
    if stored is None or not all(isinstance(part, types.Integer | types.SliceType) for part in indices):
        return CompileError(f"{in_words(container)} cannot be indexed by {in_words(index)}")
    return CompileError(f"{in_words(stored)} cannot be stored in {in_words(container)}")


class ErrorRelay:
    """Carries our errors through numba's inference, which catches errors, retries, and keeps only their text."""

    def __init__(self) -> None:
        self._saved: list[NotRunnable] = []

    @contextmanager
    def through_numba(self) -> Iterator[None]:
        """Save any error of ours, and raise a numba error that has its number in its place."""
        try:
            yield
        except NotRunnable as error:
            self._saved.append(error)
            raise errors.TypingError(f"[saved error {len(self._saved) - 1}]") from None

    def inside(self, numba_error: Exception) -> NotRunnable | None:
        """Return the error of ours that a numba error carries, if any."""
        found = re.search(r"\[saved error (\d+)\]", str(numba_error))
        return self._saved[int(found[1])] if found else None


def locate_numba_error(error: Exception, function_start: Location) -> Location:
    """Return the line of a function that one of numba's errors is about."""
    if line := getattr(getattr(error, "loc", None), "line", None):
        return function_start._replace(line=line)
    found = re.search(r"(?:line |Raised from .* \()(\d+)[:.)]", str(error))
    return function_start._replace(line=int(found[1])) if found else function_start


def explain_numba_error(error: Exception) -> CompileError:
    """Return one of numba's own errors as a single sentence."""
    text = re.sub(r"\x1b\[[\d;]*m|Failed in \w+ mode pipeline \(step: [^\n]*\)", "", str(error)).strip()
    if found := re.search(r"Cannot unify (.+?) and (.+?) for '([^'.]+)", text):
        name = "this value" if found[3].startswith("$") else found[3]
        one, other = _type_name_in_words(found[1]), _type_name_in_words(found[2])
        return CompileError(f"{name} is {one} on one path and {other} on another, and no type can hold both")
    if found := re.search(r"wrong tuple length.*expected (\d+), got (\d+)", text):
        return CompileError(f"{found[2]} values cannot be unpacked into {found[1]} names")
    for words, explanation in EXPLANATIONS.items():
        if words in text:
            return CompileError(explanation)
    first_line = text.splitlines()[0].rstrip(":. ") if text else type(error).__name__
    error_type = BadBytecode if isinstance(error, errors.UnsupportedBytecodeError) else CompileError
    return error_type(f"numba cannot compile this: {first_line[:200]}")


def _type_name_in_words(name: str) -> str:
    name = re.sub(r"^array\((\w+), (\d)d.*", r"a \2-D array of \1", name)
    return "int64" if name.startswith("Literal[int]") else name
