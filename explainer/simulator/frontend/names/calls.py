"""The `Call` that a built-in's `emit` function receives, and shortcuts for the most common kinds of entry."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba import types

from explainer.simulator.frontend.builder import Builder
from explainer.simulator.frontend.functions import best_signature, plain_context
from explainer.simulator.frontend.inference import Builtin
from explainer.simulator.frontend.values import TypedValue, Value, cast


class Call(NamedTuple):
    """A call that is being translated. The first argument of a method is the object that it belongs to."""

    builder: Builder
    arguments: Sequence[TypedValue]
    signature: Any  # What the type rule returned.
    invoke: Callable[..., TypedValue]  # `translate.invoke`, for a built-in that calls another one.

    @property
    def result_type(self) -> Any:
        return self.signature.return_type

    def converted(self) -> list[Value]:
        """Return the arguments, cast to the types in the signature."""
        return [cast(self.builder, *pair) for pair in zip(self.arguments, self.signature.args, strict=True)]

    def converted_to(self, type_: Any) -> list[Value]:
        """Return the arguments, cast to the types in the signature and then to one common type."""
        arguments = map(TypedValue, self.converted(), self.signature.args)
        return [cast(self.builder, argument, type_) for argument in arguments]


def one_of(*signatures: Any) -> Callable[..., Any]:
    """Return a type rule that picks the best of these signatures. Each has its return type first."""
    return lambda *given: best_signature(signatures, given)


def unify(*given: Any) -> Any:
    """Return the type that a variable gets if it is assigned values of all these types."""
    return plain_context().unify_types(*map(types.unliteral, given))


def pure(function: Callable[..., Any], *signatures: Any) -> Builtin:
    """Return the entry for a function of numbers with no side effects. With no signatures, numba's are used."""

    def emit(call: Call) -> Value:
        if isinstance(call.result_type, types.BaseTuple):
            return call.builder.compute_many(len(call.result_type), function, *call.converted())
        return call.builder.compute(function, *call.converted())

    return Builtin(one_of(*signatures) if signatures else None, emit)
