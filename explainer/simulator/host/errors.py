"""What the stand-in raises. Where a card would raise, it is one of numba's errors too."""

from collections.abc import Callable
from typing import Any, NoReturn

from explainer.base.report import ExplainerError, InputError
from explainer.simulator.frontend.internals import CudaTypingError, driver, errors

INVALID_VALUE, OUT_OF_MEMORY = 1, 2  # The driver's codes.
TypingError = type(
    "TypingError", tuple(dict.fromkeys([ExplainerError, errors.TypingError, CudaTypingError])), {}
)
CudaAPIError = type("CudaAPIError", (ExplainerError, driver.CudaAPIError), {})


class Lacking(InputError, NotImplementedError):
    """A feature that the stand-in does not have."""

    def __init__(self, feature: str) -> None:
        super().__init__(f"the simulator does not support {feature}. The program may be fine on a GPU")


class LackingAttribute(Lacking, AttributeError):
    """The same for an attribute, so that `hasattr` says no."""


class Partial:
    """Something that has only some of the attributes of what it stands for."""

    def __getattr__(self, name: str) -> Any:
        raise LackingAttribute(f"{type(self).__name__}.{name}")


def lacking(feature: str) -> Callable[..., NoReturn]:
    """Return a function that says that it is missing."""

    def missing(*_: Any, **__: Any) -> NoReturn:
        raise Lacking(feature)

    return missing
