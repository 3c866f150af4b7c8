"""`%explore` opens the launch that the user means."""

from cases import run_python

SHELL = '''
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from explainer.simulator.checks.meter import Meter

shell = InteractiveShell.instance()
shell.run_cell("""
%load_ext explainer
import numpy as np, explainer as ex
from numba import cuda

@cuda.jit
def racy(a):
    a[0] += 1

@cuda.jit
def fill(a):
    a[cuda.grid(1)] = 1
""").raise_error()

def explored(argument=""):
    return shell.run_line_magic("explore", argument).caption
'''


def test_explore_opens_the_latest_launch_or_its_argument():
    run_python(f"""{SHELL}
with pytest.raises(UsageError, match="no launch"):
    explored()
shell.run_cell("racy[1, 4](np.zeros(1)); fill[1, 4](np.zeros(4))")
assert explored().startswith("race")
shell.run_cell("kept = {{'one': ex.simulate(fill, 1, 3, np.zeros(4))}}")
shell.run_cell("pass")
assert "3 threads ran" in explored() and "of fill" in explored()
assert explored("ex.simulate(racy, 1, 2, np.zeros(1))").startswith("race")
assert "3 threads" in explored("kept['one']")
for argument, cause in ("absent", "not defined"), ("kept", "of type dict"), ("'text'", "of type str"):
    with pytest.raises(UsageError, match=cause):
        explored(argument)

shell.run_cell('''
from explainer import exercises

exercises.define("count", cases=[(4,)], oracle=lambda n: [n], launch=lambda n: (1, n, np.zeros(1)))
exercises.define("double", cases=[(4,)], oracle=lambda n: [2 * n], launch=lambda n: (1, n, np.zeros(1)))
report = exercises.check("count", racy)
''').raise_error()
assert "Fix: " in explored() and explored().startswith("race")
shell.run_cell("report = exercises.check('double', racy)").raise_error()
assert "Fix: " not in explored() and explored().startswith("race")

def press_stop(*_):
    raise KeyboardInterrupt

Meter.access = press_stop
shell.run_cell("fill[1, 7](np.zeros(7))")
assert "7 threads ran" in explored() and "of fill" in explored()
assert "interrupted" in explored() and "no findings" not in explored()
""")
