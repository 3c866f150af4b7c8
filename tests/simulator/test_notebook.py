"""`%explore` and `%advice` show the launch that the user means."""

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


def test_a_cell_mentions_its_advice_once_and_the_magic_shows_it():
    run_python(f"""{SHELL}
from IPython.utils.capture import capture_output

def shown(cell):
    with capture_output(display=False) as captured:
        shell.run_cell(cell).raise_error()
    return captured.stdout

def kinds():
    return [advice.kind for advice in shell.run_line_magic("advice", "")]

with pytest.raises(UsageError, match="no launch"):
    kinds()
text = shown("fill[2048, 4](cuda.device_array(8192))")
assert text.count("Advice") == 1 and "(block-size): to read it, run %advice in a new cell." in text
assert "advice: block-size" in shown("%advice") and kinds() == ["block-size"]

shown('@cuda.jit\\ndef copy(a, b): b[cuda.grid(1)] = a[cuda.grid(1)]')
text = shown("a = np.ones(65536); b = cuda.to_device(a)\\nfor _ in range(4): copy[256, 256](a, b)")
assert text.count("Advice") == 1 and "(transfers)" in text and set(kinds()) == {{"transfers"}}

assert "Advice" not in shown("fill[1, 4](np.zeros(4))") and kinds() == []
shown("launch = ex.simulate(fill, 2048, 4, cuda.device_array(8192))")
assert kinds() == ["block-size"]
""")
