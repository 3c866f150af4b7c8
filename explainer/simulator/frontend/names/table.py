"""Every name that a kernel can use, and what to say of the rest."""

import re
from functools import cache

import numpy as np

from explainer.simulator.frontend.inference import Context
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

# numba-cuda compiles these, and the simulator lacks them.
COMPILED_ELSEWHERE = re.compile(
    r"cuda\.(fp16|bf16|fp8|libdevice(\.\w+)?|literal_unroll|ld(ca|cg|cs|lu|cv)|st(cg|cs|wb|wt)|\w+x[1-4]|[a-z]+[1-4])$"
    r"|builtins\.(isinstance|ord|chr|hasattr|getattr)$|tuple\.index$"
    r"|(numpy|array)\.(arg(max|min)|std|var)$"
    r"|numpy\.(angle|asarray|atleast_[123]d|average|count_nonzero|[dv]split|imag|is(complexobj|realobj|scalar)|nd\w+"
    r"|nan(mean|prod|std|sum|var)|real|searchsorted|shape|sinc|size|trace)$"
)
ALLOCATING = re.compile(
    r"numpy\.((empty|zeros|ones|full)(_like)?|array|arange|linspace|copy)$|array\.(copy|astype)$"
)


@cache
def context() -> Context:
    """Return the typing context of every kernel."""
    tables = (operators, sequences, arrays, library, mathematics, intrinsics)
    names = {name: entry for table in tables for name, entry in table.NAMES.items()}
    return Context(names | libdevice.names(), _lacking)


def _lacking(name: str) -> NotRunnable | None:
    owner, _, member = name.rpartition(".")
    if COMPILED_ELSEWHERE.match(name):
        return Unsupported(f"an array's {member}" if owner == "array" else name.removeprefix("builtins."))
    if ALLOCATING.match(name):
        return CompileError(f"{name} makes a new array, and {NO_ALLOCATION}")
    if owner == "numpy" and isinstance(getattr(np, member, None), np.ufunc):
        other = {"absolute": "abs", "power": "**"}.get(member, f"math.{member}")
        advice = f"; use {other}" if other in mathematics.NAMES or "." not in other else ""
        return CompileError(f"a kernel cannot call np.{member}{advice}")
    if owner == "random" or owner.startswith("numpy.random"):
        return CompileError(f"a kernel cannot call {name}; use the generators in numba.cuda.random")
    return None
