import runpy
from itertools import count

import pytest


@pytest.fixture
def saved(tmp_path):
    """Give a function that runs code from a new file, so that its source can be read, and returns its names."""
    numbers = count()

    def run(source, **names):
        path = tmp_path / f"cell_{next(numbers)}.py"
        path.write_text(f"from numba import cuda\n{source}\n")
        return runpy.run_path(str(path), names)

    return run
