"""Joins with known answers, and what the tests need from outside. It imports only NumPy and pytest."""

import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import explainer as ex

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "fixtures"
REFERENCE = json.loads((DATA / "reference_plans.json").read_text())
TOP = 2**32 - 1


def need(found, what):
    """Return `found`. If it is missing, skip the test, or fail it in CI, which must skip nothing."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def shared(name):
    """Return a path in ../shared, which holds public data outside the project. A clone need not have it."""
    if not (ROOT.parent / "shared").is_dir():
        pytest.skip("there is no ../shared beside this clone")
    path = ROOT.parent / "shared" / name
    assert path.exists(), f"../shared has no {name}"
    return path


def run_python(code, **environment):
    """Run code in a new Python, and return what it printed."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "tests")))} | environment
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def set_join(xy, yz, xz):
    closing = set(map(tuple, xz))
    return sorted({(x, y, z) for (x, y), (via, z) in product(xy, yz) if y == via and (x, z) in closing})


def block_counts_by_hand(xy, yz, xz, unit):
    hits = []
    for x, y in sorted(set(xy)):
        after_y, after_x = (sorted({z for key, z in pairs if key == k}) for pairs, k in ((yz, y), (xz, x)))
        hits += [z in after_x and z in after_y for z in min(after_y, after_x, key=len)]
    return [sum(hits[start : start + unit]) for start in range(0, len(hits), unit)]


def as_tuples(rows):
    return list(map(tuple, rows.tolist()))


HUB = [(1, z) for z in range(50)]
EDGE_CASES = {
    "all empty": ([], [], []),
    "no rows": ([], [(1, 2)], [(0, 2)]),
    "empty yz": ([(0, 1)], [], [(0, 2)]),
    "empty xz": ([(0, 1)], [(1, 2)], []),
    "work but no hits": ([(0, 1)], [(1, 2)], [(0, 3)]),
    "one row over many blocks": ([(0, 1)], HUB, [(0, z) for z in range(0, 120, 2)]),
    "long runs of rows without work": (
        [(0, y) for y in range(700)],
        [(3, 1), (690, 1), (690, 2)],
        [(0, 1), (0, 2)],
    ),
    "extreme keys": (list(product((0, TOP), repeat=2)),) * 3,
}


def check_run(xy, yz, xz, unit, **options):
    """Run one join, and compare every array of it with the oracles."""
    run = ex.run_plan(ex.build_plan(xy, yz, xz, unit), **options)
    assert as_tuples(run.triangles) == set_join(xy, yz, xz)
    assert run.triangles.dtype == np.uint32 and run.triangles.shape[1:] == (3,)
    assert run.block_counts.tolist() == block_counts_by_hand(xy, yz, xz, unit)
    ex.verify_plan(run, xy, yz, xz).raise_if_failed()
    return run


def check_reference(name, **options):
    case = REFERENCE[name]
    plan = ex.build_plan(case["xy"], case["yz"], case["xz"], case["block_work_unit"])
    run = ex.run_plan(plan, **options)
    found = run.to_struct() | {"triangles": run.triangles}
    for field in case.keys() - {"xy", "yz", "xz"}:
        assert found[field].tolist() == case[field], field
    return run
