"""Options and rules for the whole suite: the package's doctests, tests/ and the notebooks."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent
collect_ignore = ["explainer/simulator/host/tensors.py"]  # This and the next import torch.
collect_ignore_glob = ["explainer/simulator/host/torch_*.py"]


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, not skip, the gpu tests without a device"
    )


def pytest_configure(config):
    if getattr(config.option, "nbval", False):
        # An absolute path, so that pytest can be run from any folder, and the kernel of this environment.
        config.option.nbval_sanitize_with = str(ROOT / "notebooks" / "sanitize.cfg")
        config.option.nbval_current_env = not config.option.nbval_kernel_name


def pytest_ignore_collect(collection_path, config):
    # A machine with a GPU need not have what the other tests import.
    if config.option.markexpr == "gpu" and collection_path.is_file():
        return collection_path.name != "test_gpu.py"
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from explainer.backends.device import find_gpu

        if not (gpu := find_gpu()).available:
            (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(gpu.detail)
