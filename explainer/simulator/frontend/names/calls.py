"""What an entry of the table of names is given, and the common ways to make one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba import types

from explainer.simulator.frontend.builder import Code
from explainer.simulator.frontend.functions import best_signature, plain_context
from explainer.simulator.frontend.inference import Name
from explainer.simulator.frontend.values import Value, cast

i4, i8, u4, u8, f4, f8 = types.int32, types.int64, types.uint32, types.uint64, types.float32, types.float64


class Call(NamedTuple):
    """A call that is being translated. A method's first argument is its owner."""

    code: Code
    values: Sequence[Value]
    types_: Sequence[Any]
    signature: Any
    invoke: Callable[[Any, Sequence[Value], Sequence[Any]], tuple[Value, Any]]
    """Translates a call of any other function or operator, and returns its value and its type."""

    @property
    def result(self) -> Any:
        """The type that the call gives."""
        return self.signature.return_type

    def arguments(self) -> list[Value]:
        """Return the arguments, converted as the signature asks."""
        return [
            cast(self.code, *each) for each in zip(self.values, self.types_, self.signature.args, strict=True)
        ]

    def all_as(self, type_: Any) -> list[Value]:
        """Return the arguments, converted as the signature asks and then to one type."""
        pairs = zip(self.arguments(), self.signature.args, strict=True)
        return [cast(self.code, value, source, type_) for value, source in pairs]


def one_of(*signatures: Any) -> Callable[..., Any]:
    """Return a rule that picks among signatures as numba does: the one that loses least."""
    return lambda *given: best_signature(signatures, given)


def unify(*types_: Any) -> Any:
    """Return the type that a variable gets when it is assigned all of these."""
    return plain_context().unify_types(*map(types.unliteral, types_))


def pure(function: Callable[..., Any], *signatures: Any) -> Name:
    """Return the entry of a function of numbers. With no signatures, numba's own apply."""

    def behaviour(call: Call) -> Value:
        if isinstance(call.result, types.BaseTuple):
            return call.code.apply_many(len(call.result), function, *call.arguments())
        return call.code.apply(function, *call.arguments())

    return Name(one_of(*signatures) if signatures else None, behaviour)
