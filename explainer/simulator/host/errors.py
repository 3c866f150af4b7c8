"""The exceptions of the simulated runtime. A handler that was written for numba's or numba-cuda's own catches them."""

import sys

from explainer.base.report import ExplainerError
from explainer.simulator.frontend.internals import BYTECODE_ERRORS, CudaTypingError, driver, errors

# The driver's error codes.
INVALID_VALUE, OUT_OF_MEMORY, INVALID_HANDLE, NOT_READY, NOT_PERMITTED = 1, 2, 400, 600, 800

# numba-cuda launches kernels through cuda.core, and has imported that by now. numba's own target has no such class.
_CUDA_CORE_ERROR = getattr(sys.modules.get("cuda.core._utils.cuda_utils"), "CUDAError", Exception)


def _exception_class(name: str, *bases: type) -> type:
    return type(name, tuple(dict.fromkeys([ExplainerError, *bases])), {"__module__": __name__})


TypingError = _exception_class("TypingError", errors.TypingError, CudaTypingError)
# Each of these bases would add the location to the message again.
UnsupportedBytecodeError = type(
    "UnsupportedBytecodeError",
    (ExplainerError, *dict.fromkeys(BYTECODE_ERRORS)),
    {"__module__": __name__, "__init__": Exception.__init__},
)
CudaDriverError = _exception_class("CudaDriverError", getattr(driver, "CudaDriverError", Exception))
CudaAPIError = _exception_class("CudaAPIError", driver.CudaAPIError, _CUDA_CORE_ERROR)
# For a launch of no blocks, numba raises the first of these and numba-cuda the second.
EmptyLaunch = type("EmptyLaunch", (CudaAPIError, ValueError), {"__module__": __name__})
