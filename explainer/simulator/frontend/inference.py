"""Find the type of every variable in a kernel, with numba's own type inference.

Types decide values: whether a sum wraps at 32 or 64 bits, for example. So we let numba read the function's
bytecode, convert it to numba's IR and infer the types, and then stop before it generates code. That needs no GPU
and no NVIDIA library. Along the way, numba asks a "typing context" questions such as "what does this call return?".

numba.cuda's context cannot be used, because making one starts the CUDA driver, so `TypingContext` takes its place.
It keeps numba's rules for operators, tuples and arrays, and looks up every function in the table in `names/`.
"""

import builtins
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, NamedTuple

from numba import types

from explainer.simulator.frontend import functions, internals, refusals
from explainer.simulator.frontend.internals import errors, ir, signature
from explainer.simulator.frontend.refusals import CompileError, NotRunnable, Unsupported, in_words, suggestion

# The table lists a method under one of these prefixes, as in "array.sum".
METHOD_OWNERS = {"array": types.Array, "number": types.Number, "tuple": types.BaseTuple}
# numba has types for these, but only those functions that are in the table can run in a kernel.
CPU_FUNCTIONS = (types.Function, types.Dispatcher, types.ExternalFunction)
MAX_RETURN_TYPE_GUESSES = 8


class Builtin(NamedTuple):
    """An entry in the table of names: how to type a call, and how to translate it.

    `type_rule` takes the argument types, and returns one of these:

    - a signature. `emit` then takes a `Call`, adds its instructions to the program, and returns its value.
    - a Python function, which is compiled as a device function. No `emit` is needed.
    - None, if the function does not accept these types.
    - NotImplemented, to use numba's own rule. So does a `type_rule` that is None.

    For a variable such as cuda.laneid, `type_rule` is simply its type, and `emit` takes the `Builder`.
    """

    type_rule: Any
    emit: Any = None


class TypedFunction(NamedTuple):
    """The result of inference: a function's blocks of numba IR, and the type of each variable by its name."""

    function: Any
    blocks: Mapping[int, Any]
    types: Mapping[str, Any]
    signature: Any
    is_recursive: bool


class Namespace(types.Dummy):  # type: ignore[misc]
    """The type of an object such as `cuda.atomic`, whose members are in the table under its name."""


class Callee(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a function: a built-in, a device function, or a method of a value whose type is `this`."""

    def __init__(self, name: str, target: Any, this: Any = None, numba_type: Any = None) -> None:
        self.target = target  # The Python object that is called, if there is one.
        self.this = this
        self.numba_type = numba_type  # numba's own type for the function, which holds numba's rule.
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, id(self.target) if self.this is None else self.this

    def get_call_type(self, context: "TypingContext", args: Any, kws: Any) -> Any:
        with context.errors.through_numba():
            resolved = context.resolve(self, args, dict(kws))
        return signature(getattr(resolved, "signature", resolved).return_type, *args)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _: Any) -> Any:
        return self.target


class TypingContext(internals.ContextWithoutOverloads):
    """Answers numba's questions from a table of names. `why_missing` may explain a name that is not in it."""

    def __init__(
        self, names: Mapping[str, Builtin], why_missing: Callable[[str], NotRunnable | None]
    ) -> None:
        self.names, self._why_missing = names, why_missing
        self._names_by_id = functions.names_by_id(names)
        self._forget_kernel()
        super().__init__()
        self.refresh()

    def _forget_kernel(self) -> None:
        self.errors = refusals.ErrorRelay()
        # These are keyed by a function and its argument types.
        self._finished: dict[Any, TypedFunction] = {}
        self._guesses: dict[Any, Any] = {}
        self._recursive: set[Any] = set()

    @contextmanager
    def session(self) -> Iterator[None]:
        """Surround the typing of one kernel. Nothing is kept for the next one, because globals may change."""
        with internals.compiling():
            try:
                yield
            finally:
                self._forget_kernel()

    def typed(self, function: Any, argument_types: tuple[Any, ...], return_type: Any = None) -> TypedFunction:
        """Infer a function's types. `return_type` is given if the function's signature declares one.

        A recursive call needs the return type before it is known. So we guess it, infer the types, and
        repeat with the result as the next guess until the two agree.
        """
        key = function, argument_types
        if key in self._guesses:
            self._recursive.add(key)
            return TypedFunction(function, {}, {}, signature(self._guesses[key], *argument_types), True)
        if key in self._finished:
            return self._finished[key]
        guess = types.boolean if return_type is None else return_type
        for _ in range(MAX_RETURN_TYPE_GUESSES):
            self._guesses[key], finished_before = guess, dict(self._finished)
            try:
                state = self._run_inference(function, argument_types, return_type)
            finally:
                del self._guesses[key]
            is_recursive = key in self._recursive
            if not is_recursive or guess == types.unliteral(state.return_type):
                found = signature(guess if is_recursive else state.return_type, *argument_types)
                typed = TypedFunction(function, state.func_ir.blocks, state.typemap, found, is_recursive)
                return self._finished.setdefault(key, typed)
            guess, self._finished = types.unliteral(state.return_type), finished_before
        raise CompileError(f"the return type of {function.__name__} cannot be inferred; give it a signature")

    def resolve(self, callee: Callee, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        """Return the signature of a call of a built-in, or else the TypedFunction that the call runs."""
        if callee.name in self.names:
            return self._resolve_builtin(callee, args, kws)
        function, signatures = functions.implementation(callee.target, args, kws)
        pack = types.StarArgTuple.from_types
        matched = functions.match_arguments(callee.name, function, args, kws, types.Omitted, pack)
        if not signatures:
            return self.typed(function, matched)
        declared = functions.required_signature(callee.name, signatures, matched)
        return self.typed(function, declared.args, declared.return_type)

    def _resolve_builtin(self, callee: Callee, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        name, rule = callee.name.removeprefix("builtins."), self.names[callee.name].type_rule
        with_this = args if callee.this is None else [callee.this, *args]
        matched = functions.match_arguments(name, rule, with_this, kws, types.Omitted)
        outcome = rule(*matched) if rule else NotImplemented
        if outcome is NotImplemented and callee.numba_type:
            with suppress(errors.NumbaError):
                outcome = callee.numba_type.get_call_type(self, tuple(args), dict(kws))
        if outcome is None or outcome is NotImplemented:
            raise refusals.failed_call(callee.target, name, [*args, *kws.values()])
        return self.typed(outcome, matched) if inspect.isfunction(outcome) else outcome

    def builtin_for(self, value: Any) -> Builtin | None:
        """Return the table's entry for a Python object, if it has one."""
        return self.names.get(self._names_by_id.get(id(value), ""))

    def type_of(self, value: Any, name: str) -> Any:
        """Return the type of a global or of a module's member. `name` is for error messages."""
        if id(value) in self._names_by_id:
            return self._type_of_name(self._names_by_id[id(value)], value)
        if functions.is_device_function(value):
            return Callee(functions.python_function(value).__name__, value)
        if internals.is_extension(value):
            raise Unsupported(f"{name}, which is defined with numba.extending")
        # numba-cuda keeps a device array's address, but we could only copy it.
        if hasattr(type(value), "__cuda_ndarray__"):
            raise Unsupported(f"a device array that is not an argument, such as {name}")
        if isinstance(value, list | dict | set):
            raise CompileError(f"{name} is a {type(value).__name__}; use a tuple or a NumPy array instead")
        with suppress(ValueError, errors.NumbaError):
            type_ = super().resolve_value_type(value)
            if type_ is not None and not isinstance(type_, CPU_FUNCTIONS):
                return type_
        raise self._why_missing(functions.full_name(value, name)) or refusals.why_unusable(value, name)

    # numba calls the next three methods.

    def resolve_value_type(self, value: Any) -> Any:
        with self.errors.through_numba():
            return self.type_of(value, getattr(value, "__name__", "this value"))

    def resolve_getattr(self, type_: Any, attribute: str) -> Any:
        if attribute == "__call__":
            return None if isinstance(type_, Callee) else super().resolve_getattr(type_, attribute)
        with self.errors.through_numba():
            if isinstance(type_, Namespace):
                return self._namespace_member(type_.name, attribute)
            if isinstance(type_, types.Module):
                return self._module_member(type_.pymod, attribute)
            return self._value_member(type_, attribute)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        """`function` is a type, an operator, or the name of one of numba's operations, such as "getiter"."""
        try:
            found = super().resolve_function_type(function, args, kws)
        except errors.TypingError as error:
            if isinstance(function, str | Callee) or self.errors.inside(error):
                raise
            found = None
        # If "static_getitem" or "static_setitem" fails, numba goes on to try the general operation.
        if found is None and not str(function).startswith("static_"):
            with self.errors.through_numba():
                raise refusals.failed_operation(function, args)
        return found

    def _type_of_name(self, name: str, value: Any = None) -> Any:
        if name not in self.names:
            return Namespace(name)
        if isinstance(self.names[name].type_rule, types.Type):
            return self.names[name].type_rule
        return Callee(name, value, numba_type=None if value is None else self.numba_type_of(value))

    def _namespace_member(self, namespace: str, attribute: str) -> Any:
        prefix, name = f"{namespace}.", f"{namespace}.{attribute}"
        members = {
            known.removeprefix(prefix).split(".")[0] for known in self.names if known.startswith(prefix)
        }
        if attribute in members:
            return self._type_of_name(name)
        if error := self._why_missing(name):
            raise error
        if isinstance(value := functions.look_up(name), types.Type | ModuleType):
            return self.type_of(value, name)
        raise CompileError(f"there is no {name} in a kernel{suggestion(attribute, members, prefix)}")

    def _module_member(self, module: ModuleType, attribute: str) -> Any:
        if not hasattr(module, attribute):
            raise CompileError(f"{module.__name__} has no {attribute}{suggestion(attribute, dir(module))}")
        return self.type_of(getattr(module, attribute), f"{module.__name__}.{attribute}")

    def _value_member(self, type_: Any, attribute: str) -> Any:
        if isinstance(type_, types.RangeType) and attribute in ("start", "stop", "step"):
            return type_.dtype
        is_missing_field = isinstance(type_, types.Record) and attribute not in type_.fields
        found = None if is_missing_field else super().resolve_getattr(type_, attribute)
        if found is not None and not isinstance(found, types.BoundFunction):
            return found
        owner = next((owner for owner, base in METHOD_OWNERS.items() if isinstance(type_, base)), None)
        if f"{owner}.{attribute}" in self.names:
            return Callee(f"{owner}.{attribute}", None, this=type_, numba_type=found)
        if found is not None and owner != "array":
            raise Unsupported(f"the method {attribute} of {in_words(type_)}")
        raise self._why_missing(f"{owner}.{attribute}") or refusals.missing_attribute(type_, attribute)

    def _run_inference(self, function: Any, argument_types: tuple[Any, ...], return_type: Any) -> Any:
        try:
            state = internals.new_state(function, argument_types, return_type, self)
            internals.run_passes(internals.UNTYPED_PASSES, state)
            self._check_globals_and_containers(function, state.func_ir)
            internals.run_passes(internals.TYPED_PASSES, state)
        except (errors.NumbaError, errors.UnsupportedBytecodeError) as numba_error:
            error = self.errors.inside(numba_error) or refusals.explain_numba_error(numba_error)
            if error.location is None or functions.is_ours(error.location.file):
                error.location = refusals.locate_numba_error(numba_error, functions.first_line(function))
            raise error from None
        return state

    def _check_globals_and_containers(self, function: Any, function_ir: Any) -> None:
        """Reject these before inference starts. It would not know the name that the user gave to a global."""
        for block in function_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                try:
                    match assignment.value:
                        case ir.Expr(op="build_list" | "build_map" | "build_set"):
                            raise CompileError(
                                f"a list, dict or set is not allowed: {refusals.NO_ALLOCATION}"
                            )
                        case ir.Global(name=name, value=value) | ir.FreeVar(name=name, value=value):
                            if value is ir.UNDEFINED:
                                known = [
                                    *function.__code__.co_varnames,
                                    *function.__globals__,
                                    *vars(builtins),
                                ]
                                raise CompileError(f"{name} is not defined{suggestion(name, known)}")
                            self.type_of(value, name)
                except NotRunnable as error:
                    error.location = functions.first_line(function)._replace(line=assignment.loc.line)
                    raise
