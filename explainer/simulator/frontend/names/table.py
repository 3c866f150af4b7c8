"""Join the tables of names, and explain why a kernel cannot use a name that is not in them."""

import re
from functools import cache

import numpy as np

from explainer.simulator.frontend.inference import TypingContext
from explainer.simulator.frontend.internals import compiling
from explainer.simulator.frontend.names import (
    arrays,
    intrinsics,
    libdevice,
    library,
    mathematics,
    operators,
    sequences,
)
from explainer.simulator.frontend.refusals import NO_ALLOCATION, CompileError, NotRunnable, Unsupported

# numba-cuda compiles these, but the simulator does not support them.
UNSUPPORTED = re.compile(
    r"cuda\.(fp16|bf16|fp8|libdevice(\.\w+)?|literal_unroll|ld(ca|cg|cs|lu|cv)|st(cg|cs|wb|wt)|\w+x[1-4]|[a-z]+[1-4])$"
    r"|builtins\.(isinstance|ord|chr|hasattr|getattr)$|tuple\.index$"
    r"|(numpy|array)\.(arg(max|min)|std|var)$"
    r"|numpy\.(angle|asarray|atleast_[123]d|average|count_nonzero|[dv]split|imag|is(complexobj|realobj|scalar)|nd\w+"
    r"|nan(mean|prod|std|sum|var)|real|searchsorted|shape|sinc|size|trace)$"
)
ALLOCATING = re.compile(
    r"numpy\.((empty|zeros|ones|full)(_like)?|array|arange|linspace|copy)$|array\.(copy|astype)$"
)


@compiling()  # Two threads may launch their first kernels at once.
@cache
def context() -> TypingContext:
    """Return the typing context that all kernels share."""
    modules = (operators, sequences, arrays, library, mathematics, intrinsics)
    names = {name: builtin for module in modules for name, builtin in module.NAMES.items()}
    return TypingContext(names | libdevice.names(), _why_missing)


def _why_missing(name: str) -> NotRunnable | None:
    owner, _, member = name.rpartition(".")
    if UNSUPPORTED.match(name):
        return Unsupported(f"an array's {member}" if owner == "array" else name.removeprefix("builtins."))
    if ALLOCATING.match(name):
        return CompileError(f"{name} makes a new array, and {NO_ALLOCATION}")
    if owner == "numpy" and isinstance(getattr(np, member, None), np.ufunc):
        other = {"absolute": "abs", "power": "**"}.get(member, f"math.{member}")
        advice = f"; use {other}" if other in ("abs", "**", *mathematics.NAMES) else ""
        return CompileError(f"a kernel cannot call np.{member}{advice}")
    if owner == "random" or owner.startswith("numpy.random"):
        return CompileError(f"a kernel cannot call {name}; use the generators in numba.cuda.random")
    return None
