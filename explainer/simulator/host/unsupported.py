"""Say what the simulated runtime does not support. That is never the user's error."""

import dis
from collections.abc import Callable
from itertools import dropwhile
from typing import Any, NoReturn

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.host.callers import caller, frames
from explainer.simulator.host.runtime import report_not_checked


class NotSimulated(InputError, NotImplementedError):
    """A feature that the simulated runtime does not have. It is reported at once, as the program may catch this."""

    def __init__(self, feature: str, is_needed: bool = True) -> None:
        super().__init__(f"the simulator does not support {feature}. The program may be fine on a GPU")
        self.feature = feature
        if is_needed:
            location = caller()
            report_not_checked(f"{feature}, on {location.with_code()}", "not-simulated", feature, location)

    def __reduce__(self) -> Any:
        return type(self), (self.feature, False)


class NotSimulatedAttribute(NotSimulated, AttributeError):
    """The same for an attribute, so that `hasattr` says no."""


class PartlySimulated:
    """Something that has only some of the attributes of what it stands for."""

    def __getattr__(self, name: str) -> Any:
        raise NotSimulatedAttribute(f"{type(self).__name__}.{name}", is_spelled_out())


def is_spelled_out() -> bool:
    """Tell a `__getattr__` whether its caller needs the attribute. `hasattr` and `getattr` only ask."""
    asker = next(dropwhile(lambda frame: frame.f_code.co_name == "__getattr__", frames()))
    return dis.opname[asker.f_code.co_code[asker.f_lasti]] in ("LOAD_ATTR", "LOAD_METHOD")


def not_simulated(feature: str) -> Callable[..., NoReturn]:
    """Return a function that says that it is missing."""

    def missing(*_: Any, **__: Any) -> NoReturn:
        raise NotSimulated(feature)

    return missing


def note_numpy_integers(what: str, *sizes: Any) -> None:
    """Say so where a program leans on stock numba, which takes them."""
    if any(isinstance(size, np.integer) for size in sizes):
        location = caller()
        text = (
            f"whether it runs with numba-cuda, which refuses a NumPy integer as {what}, "
            f"as on {location.with_code()}. Put int() around it"
        )
        report_not_checked(text, "numpy-integer", what, location)
