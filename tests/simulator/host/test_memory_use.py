"""A long program's memory stays level, without help from the garbage collector."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numba import cuda

from explainer import simulator


@cuda.jit
def increment(values):
    values[cuda.grid(1)] += 1


@cuda.jit
def racy_increment(values):
    values[0] += 1


@pytest.mark.parametrize("kernel", [increment, racy_increment])
def test_launches_on_slices_over_streams_free_their_memory_at_once(kernel):
    with simulator.enabled():
        values, streams = cuda.to_device(np.zeros(1 << 16)), [cuda.stream() for _ in range(4)]

        def memory_after(launches):
            for number in launches:
                kernel[1, 32, streams[number % 4]](values[32 * number : 32 * number + 32])
            return tracemalloc.get_traced_memory()[0]

        memory_after(range(2))
        gc.disable()
        tracemalloc.start()
        try:
            # The list of reports lets go of all but the latest 16 launches' traces.
            level, later = memory_after(range(2, 22)), memory_after(range(22, 62))
        finally:
            tracemalloc.stop()
            gc.enable()
    assert later - level < 2 * values.nbytes


def test_a_program_gets_the_garbage_collector_that_python_gives_it(tmp_path):
    (tmp_path / "program.py").write_text(
        "import gc\n"
        "class Log:\n"
        "    def __del__(self): print('closed')\n"
        "print(gc.get_threshold())\n"
        "gc.disable()\n"
        "log = Log(); log.itself = log; del log\n"
        "gc.enable()\n"
    )
    python, explainer = (
        subprocess.run([sys.executable, *words, "program.py"], cwd=tmp_path, capture_output=True, text=True)
        for words in ([], ["-m", "explainer", "run"])
    )
    assert explainer.stdout == python.stdout and "closed" in python.stdout
