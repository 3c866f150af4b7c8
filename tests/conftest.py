import math
from importlib.util import find_spec

import pytest

if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    settings.load_profile("seeded")


@pytest.fixture(params=["NumPy", "compiled"])
def either_path(request, monkeypatch):
    """A small input stays in NumPy, so a test of the compiled loops has to ask for them."""
    from explainer.data import small

    monkeypatch.setattr(small, "FREE_STEPS", math.inf if request.param == "NumPy" else -1)
    monkeypatch.setattr(small, "_spent", math.inf)
