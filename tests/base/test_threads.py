from cases import run_python


def test_loops_compile_where_nothing_can_be_written():
    code = """
from numba.core import caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import explainer as ex
print(ex.count_triangles([(1, 2), (2, 3), (3, 1)]))
"""
    assert run_python(code) == "1\n"
