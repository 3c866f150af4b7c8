"""numba's own type inference, with a GPU's names and nothing lowered, so it needs no NVIDIA library.

numba.cuda's typing context cannot be used, since making one starts the driver. This one has numba's rules for
operators, tuples and arrays. Every function comes from a table of `Name`s instead, because numba's `@overload`s
compile when they are typed, and allow what only a CPU can do.
"""

import builtins
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

from numba import types

from explainer.base.locations import Location
from explainer.simulator.frontend import functions, internals
from explainer.simulator.frontend.internals import errors, ir, signature
from explainer.simulator.frontend.refusals import (
    NO_ALLOCATION,
    CompileError,
    NotRunnable,
    Unsupported,
    failed_call,
    from_numba,
    in_words,
    nearest,
)

METHOD_OWNERS = {"array": types.Array, "number": types.Number, "tuple": types.BaseTuple}
# A recursive function's result is first guessed, and then typed again until the guess holds.
MAX_GUESSES = 8
FAILURE = re.compile(r"\[failure (\d+)\]")


class Name(NamedTuple):
    """What a function's name means in a kernel.

    From the arguments' types, `rule` gives a signature, or a Python function that does the job, or None. With no
    rule, or where it gives NotImplemented, numba's own applies. `behaviour` is for the translation. A `rule` that
    is a type makes the name a value of that type, and not a function.
    """

    rule: Any
    behaviour: Any = None


@dataclass(frozen=True, eq=False)
class Typed:
    """A function in SSA form, with the type of each variable."""

    function: Any
    blocks: Mapping[int, Any]
    types: Mapping[str, Any]
    signature: Any
    is_recursive: bool


class Namespace(types.Dummy):  # type: ignore[misc]
    """A module, or a thing like one, whose members are in the table under its name."""


class Callee(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of anything that can be called: a name of the table, a method of `this`, or a device function."""

    def __init__(self, name: str, target: Any, this: Any = None, numbas: Any = None) -> None:
        self.target, self.this, self.numbas = target, this, numbas
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, id(self.target) if self.this is None else self.this

    def get_call_type(self, context: "Context", args: Any, kws: Any) -> Any:
        with context.remembering():
            resolved = context.resolve(self, args, dict(kws))
        return signature(getattr(resolved, "signature", resolved).return_type, *args)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _: Any) -> Any:
        return self.target


class Context(internals.ContextWithoutOverloads):
    """Types kernels against one table of names."""

    def __init__(self, names: Mapping[str, Name], lacking: Callable[[str], NotRunnable | None]) -> None:
        """`lacking` says why a function that is not in the table cannot be used, if it knows."""
        self.names, self._lacking = names, lacking
        self._by_identity = functions.by_identity(names)
        self._typed: dict[Any, Typed] = {}
        self._guesses: dict[Any, Any] = {}
        self._guessed: set[Any] = set()
        self._failures: list[NotRunnable] = []
        super().__init__()
        self.refresh()

    @contextmanager
    def session(self) -> Iterator[None]:
        """Type one kernel. Nothing is kept for the next, whose globals may have changed."""
        with internals.compiling():
            try:
                yield
            finally:
                self._typed, self._guesses, self._guessed, self._failures = {}, {}, set(), []

    def typed(self, function: Any, arguments: tuple[Any, ...], result: Any = None) -> Typed:
        """Return a function typed for these arguments, and for this result if one is declared."""
        key = function, arguments
        if key in self._guesses:
            self._guessed.add(key)
            return Typed(function, {}, {}, signature(self._guesses[key], *arguments), True)
        guess = types.boolean if result is None else result
        for _ in range(MAX_GUESSES * (key not in self._typed)):
            self._guesses[key], known = guess, dict(self._typed)
            try:
                state = self._infer(function, arguments, result)
            finally:
                del self._guesses[key]
            if key not in self._guessed or guess == types.unliteral(state.return_type):
                settled = signature(guess if key in self._guessed else state.return_type, *arguments)
                self._typed[key] = Typed(
                    function, state.func_ir.blocks, state.typemap, settled, key in self._guessed
                )
                break
            guess, self._typed = types.unliteral(state.return_type), known
        if key not in self._typed:
            raise CompileError(
                f"the type that {function.__name__} returns never settles; give it a signature"
            )
        return self._typed[key]

    def resolve(self, callee: Callee, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        """Return the signature of a call, or the Typed function that it runs. Arguments are as `fold` has them."""
        given = [*([] if callee.this is None else [callee.this]), *args]
        if callee.name in self.names:
            rule = self.names[callee.name].rule
            folded = functions.fold(callee.name, rule, given, kws, types.Omitted) if rule else tuple(given)
            outcome = rule(*folded) if rule else NotImplemented
            if outcome is NotImplemented:
                outcome = self._numbas_rule(callee, args, kws)
            if inspect.isfunction(outcome):
                return self.typed(outcome, folded)
            if outcome is None:
                raise failed_call(
                    callee.target, callee.name.removeprefix("builtins."), [*args, *kws.values()]
                )
            return outcome
        function, signatures = functions.implementation(callee.target, given, kws)
        folded = functions.fold(
            callee.name, function, given, kws, types.Omitted, types.StarArgTuple.from_types
        )
        if not signatures:
            return self.typed(function, folded)
        declared = functions.best_signature(signatures, folded)
        if declared is None:
            raise CompileError(f"no signature of {callee.name} takes {' and '.join(map(in_words, folded))}")
        return self.typed(function, declared.args, declared.return_type)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Pass one of our failures through numba, which keeps only the text of an error and may try again."""
        try:
            yield
        except NotRunnable as failure:
            self._failures.append(failure)
            raise errors.TypingError(f"[failure {len(self._failures) - 1}]") from None

    def entry_of(self, value: Any) -> Name | None:
        """Return the table's entry for an object, if it has one."""
        return self.names.get(self._by_identity.get(id(value), ""))

    def type_of(self, value: Any, name: str) -> Any:
        """Return the type of a global or of a module's member."""
        if id(value) in self._by_identity:
            return self._type_of_name(self._by_identity[id(value)], value)
        if functions.is_device_function(value):
            return Callee(functions.python_function(value).__name__, value)
        if hasattr(
            type(value), "__cuda_ndarray__"
        ):  # numba-cuda keeps its address, where a host array is copied.
            raise Unsupported(f"a device array that is not an argument, such as {name}")
        if isinstance(value, list | dict | set):
            raise CompileError(
                f"{name} is a {type(value).__name__}; a kernel can use a tuple or a NumPy array"
            )
        try:
            type_ = super().resolve_value_type(value)
        except (ValueError, errors.NumbaError):
            type_ = None
        if type_ is not None and not isinstance(
            type_, types.Function | types.Dispatcher | types.ExternalFunction
        ):
            return type_
        raise self._lacking(functions.full_name(value, name)) or functions.why_unusable(value, name)

    # The rest is what numba calls.

    def resolve_value_type(self, value: Any) -> Any:
        with self.remembering():
            return self.type_of(value, getattr(value, "__name__", "this value"))

    def resolve_getattr(self, type_: Any, attribute: str) -> Any:
        if attribute == "__call__":
            return None if isinstance(type_, Callee) else super().resolve_getattr(type_, attribute)
        with self.remembering():
            return self._member(type_, attribute)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        try:
            found = super().resolve_function_type(function, args, kws)
        except errors.TypingError as error:
            if isinstance(function, str | Callee) or FAILURE.search(str(error)):
                raise
            found = None
        if found is None and not str(function).startswith("static_"):
            with self.remembering():
                if isinstance(function, types.NumberClass):
                    raise failed_call(None, str(function.instance_type), args)
                if isinstance(function, str):
                    raise CompileError(f"{in_words(args[0])} cannot be looped over or unpacked")
                if not isinstance(function, types.Type):
                    raise failed_call(function, function.__name__, args)
                raise CompileError(
                    f"{in_words(function)} cannot be called with {in_words(types.Tuple(args))}"
                )
        return found

    def _type_of_name(self, name: str, value: Any) -> Any:
        if name not in self.names:
            return Namespace(name)
        if isinstance(self.names[name].rule, types.Type):
            return self.names[name].rule
        return Callee(name, value, numbas=self.rule_for(value) if value is not None else None)

    def _member(self, type_: Any, attribute: str) -> Any:
        if isinstance(type_, Namespace):
            name = f"{type_.name}.{attribute}"
            members = {
                each[len(type_.name) + 1 :].split(".")[0]
                for each in self.names
                if each.startswith(f"{type_.name}.")
            }
            if attribute in members:
                return self._type_of_name(name, None)
            suggestion = nearest(attribute, members, f"{type_.name}.")
            if isinstance(value := functions.look_up(name), types.Type | ModuleType) and not self._lacking(
                name
            ):
                return self.type_of(value, name)
            raise self._lacking(name) or CompileError(f"there is no {name} in a kernel{suggestion}")
        if isinstance(type_, types.Module):
            module: ModuleType = type_.pymod
            if not hasattr(module, attribute):
                raise CompileError(f"{module.__name__} has no {attribute}{nearest(attribute, dir(module))}")
            return self.type_of(getattr(module, attribute), f"{module.__name__}.{attribute}")
        if isinstance(type_, types.RangeType) and attribute in ("start", "stop", "step"):
            return type_.dtype
        is_no_field = isinstance(type_, types.Record) and attribute not in type_.fields
        found = None if is_no_field else super().resolve_getattr(type_, attribute)
        owner = next((owner for owner, base in METHOD_OWNERS.items() if isinstance(type_, base)), None)
        if found is not None and not isinstance(found, types.BoundFunction):
            return found
        if f"{owner}.{attribute}" in self.names:
            return Callee(f"{owner}.{attribute}", None, type_, found)
        known = [*getattr(type_, "fields", ()), *getattr(getattr(type_, "dtype", None), "fields", ())]
        known += ["shape", "size", "ndim", "dtype", "strides"] if isinstance(type_, types.Array) else []
        listed = f"; it has {', '.join(known[:12])}" if hasattr(type_, "fields") else ""
        if found is not None and owner != "array":
            raise Unsupported(f"the method {attribute} of {in_words(type_)}")
        raise self._lacking(f"{owner}.{attribute}") or CompileError(
            f"{in_words(type_)} has no {attribute} in a kernel{nearest(attribute, known) or listed}"
        )

    def _numbas_rule(self, callee: Callee, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        try:
            return callee.numbas.get_call_type(self, tuple(args), dict(kws)) if callee.numbas else None
        except errors.NumbaError:
            return None

    def _infer(self, function: Any, arguments: tuple[Any, ...], result: Any) -> Any:
        code = function.__code__
        location = Location(code.co_filename, code.co_name, code.co_firstlineno)
        try:
            state = internals.new_state(function, arguments, result, self)
            internals.run_passes(internals.UNTYPED_PASSES, state)
            self._check_names(function, state.func_ir)
            internals.run_passes(internals.TYPED_PASSES, state)
        except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
            marked = FAILURE.search(str(error))
            failure = self._failures[int(marked[1])] if marked else from_numba(error)
            lines = re.findall(r"(?:line |Raised from .* \()(\d+)[:.)]", str(error))
            line = getattr(getattr(error, "loc", None), "line", None) or (
                int(lines[0]) if lines else location.line
            )
            if failure.location is None or functions.is_ours(failure.location.file):
                failure.location = location._replace(line=line)
            raise failure from None
        return state

    def _check_names(self, function: Any, function_ir: Any) -> None:
        """Refuse a global that cannot be used, by the name that it has there, and what would allocate."""
        for block in function_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value
                try:
                    if isinstance(value, ir.Expr) and value.op in ("build_list", "build_map", "build_set"):
                        raise CompileError(f"a list, dict or set is not possible here: {NO_ALLOCATION}")
                    if isinstance(value, ir.Global | ir.FreeVar) and value.value is ir.UNDEFINED:
                        known = [*function.__code__.co_varnames, *function.__globals__, *vars(builtins)]
                        raise CompileError(f"{value.name} is not defined{nearest(value.name, known)}")
                    if isinstance(value, ir.Global | ir.FreeVar):
                        self.type_of(value.value, value.name)
                except NotRunnable as failure:
                    failure.location = Location(
                        function.__code__.co_filename, function.__name__, statement.loc.line
                    )
                    raise
