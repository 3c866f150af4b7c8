import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import run_python

from explainer.base.threads import run_jobs


def test_loops_compile_where_nothing_can_be_written():
    code = """
from numba.core import caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import explainer as ex
from explainer.data import small
small.FREE_STEPS = small.ALLOWED_STEPS = 0
print(ex.count_triangles([(1, 2), (2, 3), (3, 1)]))
"""
    assert run_python(code) == "1\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_two_threads_work_at_once_in_a_forked_child_and_jobs_run_at_exit():
    code = """
import atexit, os, threading
from explainer.base.threads import run_jobs
def meet():
    both = threading.Barrier(2, timeout=20)
    print(sorted(run_jobs(lambda _: both.wait(), range(2), 2)), flush=True)
meet()
if not os.fork():
    meet()
    os._exit(0)
os.wait()
atexit.register(lambda: print(run_jobs(abs, [-1, -2], 2)))
"""
    assert run_python(code) == "[0, 1]\n[0, 1]\n[1, 2]\n"


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_interruption_stops_every_thread_and_the_pool_still_works(in_caller):
    caller = threading.current_thread()
    both = threading.Barrier(2, timeout=20)
    raised = threading.Event()
    done = []

    def job(number):
        if number < 2:
            both.wait()
        if (threading.current_thread() is caller) == in_caller:
            raise KeyboardInterrupt
        raised.wait(0.05)
        done.append(number)

    with pytest.raises(KeyboardInterrupt):
        run_jobs(job, range(200), 2)
    before = len(done)
    assert run_jobs(abs, range(50), 2) == list(range(50)) and 1 <= len(done) == before < 100


def test_many_callers_and_nested_calls_share_the_pool():
    def nested(count):
        return sum(run_jobs(lambda _: sum(run_jobs(abs, range(count), 4)), range(8), 4))

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(nested, range(30))) == [4 * count * (count - 1) for count in range(30)]
