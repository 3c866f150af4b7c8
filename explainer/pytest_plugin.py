"""`pytest --simulate-cuda`. Every pytest run of an environment loads this file, so it imports nothing until asked."""

from typing import Any

import pytest

from explainer.base.simulator_options import OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("explainer", "checking numba.cuda kernels without a GPU (explainer)")
    group.addoption(
        "--simulate-cuda",
        action="store_true",
        help="run the tests' numba.cuda kernels on a simulator, and fail each test in which it finds a bug, "
        "such as a race or an out-of-bounds access. The other --simulate options need this one. "
        "Example: pytest --simulate-cuda --simulate-seed 1",
    )
    for name, details in OPTIONS.items():
        group.addoption(f"--simulate-{name}", **details)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest may define kernels with signatures, or ask whether there is a GPU.
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)


def _start(config: pytest.Config, options: Any) -> None:
    if options.simulate_cuda and not config.pluginmanager.has_plugin("explainer-judge"):
        from explainer.simulator.pytest_judge import start

        config.pluginmanager.register(start(config, options), "explainer-judge")
