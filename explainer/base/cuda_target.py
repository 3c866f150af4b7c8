"""Check that `numba.cuda` exists. numba plans to remove it, and the numba-cuda package then provides it."""

from importlib import import_module

from explainer.base.report import BackendError


def require_cuda_target() -> None:
    """Raise BackendError unless `numba.cuda` can be imported. The simulator needs its names, even with no GPU."""
    try:
        import_module("numba.cuda")
    except ImportError as error:
        raise BackendError(
            f"numba.cuda cannot be imported ({error}). Run pip install numba-cuda, which needs no GPU, "
            "or install a numba that has its own CUDA target: pip install 'numba<0.69'"
        ) from None
