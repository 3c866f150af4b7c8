"""See and verify how a GPU runs a worst-case-optimal triangle join.

>>> import explainer as ex
>>> ex.count_triangles([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
1

Importing this package loads nothing. Each name loads what it needs when it is first used.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explainer.backends.run import PlanRun
    from explainer.base.report import BackendError, CheckFailed, ExplainerError, Finding, InputError, Report
    from explainer.data.graph import Graph
    from explainer.data.relation import Relation
    from explainer.files import read_graph
    from explainer.join import (
        count_join,
        count_triangles,
        iter_join,
        list_triangles,
        node_triangles,
        run_plan,
        triangle_join,
    )
    from explainer.plan import WorkPlan, build_plan
    from explainer.simulator import simulate
    from explainer.verify import verify_plan, verify_port

__version__ = "0.3.0"

__all__ = [
    "BackendError",
    "CheckFailed",
    "ExplainerError",
    "Finding",
    "Graph",
    "InputError",
    "PlanRun",
    "Relation",
    "Report",
    "WorkPlan",
    "build_plan",
    "count_join",
    "count_triangles",
    "iter_join",
    "list_triangles",
    "node_triangles",
    "read_graph",
    "run_plan",
    "simulate",
    "triangle_join",
    "verify_plan",
    "verify_port",
]


_HOMES = {
    "backends.run": "PlanRun",
    "base.report": "BackendError CheckFailed ExplainerError Finding InputError Report",
    "data.graph": "Graph",
    "data.relation": "Relation",
    "files": "read_graph",
    "join": "count_join count_triangles iter_join list_triangles node_triangles run_plan triangle_join",
    "plan": "WorkPlan build_plan",
    "simulator": "simulate",
    "verify": "verify_plan verify_port",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(import_module(f"explainer.{home}"), name))
    if name.startswith("_") or not name.isidentifier() or not find_spec(f"explainer.{name}"):
        raise AttributeError(f"module 'explainer' has no attribute {name!r}")
    if name in ("exercises", "gpu"):
        import_module("explainer.base.cuda_target").require_cuda_target()
    return import_module(f"explainer.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext explainer` runs the notebook's numba.cuda code on the simulator."""
    import_module("explainer.base.cuda_target").require_cuda_target()
    from explainer.simulator.notebook import Extension

    shell.explainer_extension = Extension(shell, lambda launch: __getattr__("viz").explore_kernel(launch))


def unload_ipython_extension(shell: Any) -> None:
    """`%unload_ext explainer` gives numba.cuda back."""
    vars(shell).pop("explainer_extension").close()
