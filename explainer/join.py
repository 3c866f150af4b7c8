"""The functions that count and list triangles, on whichever backend is chosen.

numba takes a second to import, so the modules that need it are imported where they are used.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from explainer.backends.choice import Choice, choose_backend, with_fallback
from explainer.backends.run import PlanRun, RunOptions, check_plan
from explainer.backends.small_join import SmallJoin
from explainer.base.report import GpuOutOfMemory, InputError, whole_number
from explainer.data.columns import Keys
from explainer.data.graph import MAX_SPARE_NODES, Graph
from explainer.data.numbering import number_relations
from explainer.data.relation import Relations
from explainer.data.small import is_small
from explainer.plan import WorkPlan, build_plan

if TYPE_CHECKING:
    from explainer.backends.cpu.hubs import HubJoin
    from explainer.backends.cpu.marks import MarkJoin
    from explainer.backends.waves import Waves

# The items per block, for the functions that only count or list triangles.
ANSWER_UNIT = 1024


def run_plan(
    plan: WorkPlan,
    backend: str = "auto",
    kernels: str | Mapping[str, Any] = "plain",
    threads_per_block: int = 256,
    *,
    memory_budget: int = 1 << 30,
    seed: int | None = None,
) -> PlanRun:
    """Return the run of a plan: its triangles, and what each block did.

    "auto" takes the GPU. Without one it takes the simulator, or the CPU if simulating would take more than a few
    seconds. It also takes the CPU if the GPU runs out of memory.
    `kernels` is "plain", "tuned", or your own by stage, as in `{"count_hits": mine}`. Your own never run on the CPU,
    and one that is wrong raises CheckFailed with a report that names it.
    `memory_budget` and `seed` are as in `gpu.run_kernels`.

    >>> from explainer import build_plan
    >>> edges = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    >>> run = run_plan(build_plan(edges, edges, edges, block_work_unit=3))
    >>> run.block_counts.tolist(), run.triangles.tolist()
    ([3, 1], [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
    """
    check_plan(plan)
    options = RunOptions(kernels, threads_per_block, memory_budget, seed)
    steps = options.simulated_steps(plan)

    def run(choice: Choice) -> PlanRun:
        if choice.backend == "cpu":
            from explainer.backends.cpu.blocks import run_on
        else:
            from explainer.gpu import run_on
        return run_on(choice, plan, options)

    return with_fallback(choose_backend(backend, steps=steps, needs_kernels=bool(options.user_kernels)), run)


def triangle_join(xy: Any, yz: Any, xz: Any, *, backend: str = "auto") -> NDArray[Any]:
    """Return every (x, y, z) with (x, y) in xy, (y, z) in yz and (x, z) in xz, as a sorted (n, 3) array.

    >>> triangle_join([("ann", "tea")], [("tea", "cafe"), ("tea", "home")], [("ann", "cafe")]).tolist()
    [['ann', 'tea', 'cafe']]
    """
    relations, labels = number_relations(xy, yz, xz)
    choice = choose_backend(backend, len(relations[0]))
    return with_fallback(choice, lambda where: _prepare(relations, where).rows(labels))


def count_join(xy: Any, yz: Any, xz: Any, *, backend: str = "auto") -> int:
    """Return the number of rows of `triangle_join`, without building them.

    >>> count_join([(1, 2)], [(2, 3), (2, 4)], [(1, 3), (1, 4)])
    2
    """
    relations, _ = number_relations(xy, yz, xz)
    choice = choose_backend(backend, len(relations[0]))
    return with_fallback(choice, lambda where: _prepare(relations, where).count())


def iter_join(
    xy: Any, yz: Any, xz: Any, batch_rows: int = 1_000_000, *, backend: str = "auto"
) -> Iterator[NDArray[Any]]:
    """Return an iterator over the rows of `triangle_join`, `batch_rows` at a time, in bounded memory.

    >>> [batch.tolist() for batch in iter_join([(1, 2)], [(2, 3), (2, 4)], [(1, 3), (1, 4)], batch_rows=1)]
    [[[1, 2, 3]], [[1, 2, 4]]]
    """
    batch_rows = whole_number("batch_rows", batch_rows, low=1)
    relations, labels = number_relations(xy, yz, xz)
    batches = _in_batches(_pieces(relations, choose_backend(backend, len(relations[0]))), batch_rows)
    return batches if labels is None else (labels[batch] for batch in batches)


def count_triangles(graph: Any, *, backend: str = "auto") -> int:
    """Return the number of triangles of a Graph, or of anything that Graph takes.

    >>> count_triangles([(1, 2), (2, 3), (3, 1), (3, 4), (4, 1)])
    2
    """
    graph = Graph(graph)
    choice = choose_backend(backend, graph.edge_count)
    return with_fallback(choice, lambda where: _prepare_graph(graph, where, listing=False).count())


def list_triangles(graph: Any, *, backend: str = "auto") -> NDArray[Any]:
    """Return each triangle once, as an (n, 3) array of the graph's own ids.

    The order is that of the keys, so it depends on the graph alone: not on the backend or the edges' order.

    >>> list_triangles([("a", "b"), ("b", "c"), ("c", "a")]).tolist()
    [['a', 'b', 'c']]
    """
    graph = Graph(graph)
    choice = choose_backend(backend, graph.edge_count)
    return with_fallback(choice, lambda where: _prepare_graph(graph, where, listing=True).rows(graph.labels))


def node_triangles(graph: Any) -> Any:
    """Return a DataFrame of each node's degree, triangles and clustering coefficient, by rising degree.

    The values match NetworkX's for the simple, unweighted graph, so a self-loop adds nothing to a degree.

    >>> node_triangles([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]).loc["c"].tolist()
    [3.0, 1.0, 0.3333333333333333]
    """
    import pandas as pd

    graph = Graph(graph)
    if not graph.has_all_nodes:
        raise InputError(
            f"the graph declares over {MAX_SPARE_NODES:,} nodes with no edge, which is too many to list. "
            "Pass only its edges, for a table of the other nodes"
        )
    if graph.is_small and (join := _if_small(graph.relations())):
        edges = np.asarray(graph.relations()[0])
        degree = np.bincount(edges.ravel(), minlength=graph.node_count)
        triangles = np.bincount(join.rows().ravel(), minlength=graph.node_count)
    else:
        from explainer.backends.cpu.nodes import count_by_node

        degree, triangles = count_by_node(graph.oriented.starts, graph.oriented.neighbours)
    clustering = 2 * triangles / np.maximum(degree * (degree - 1), 1)
    index = pd.Index(graph.labels, name="node", tupleize_cols=False)
    columns = {"degree": degree, "triangles": triangles, "clustering": clustering}
    return pd.DataFrame(columns, index, copy=False)


def _if_small(relations: Relations) -> SmallJoin | None:
    """Return the join in NumPy, if both the relations and their work are small."""
    join = SmallJoin(*relations) if is_small(sum(map(len, relations))) else None
    return join if join and is_small(join.total_work) else None


def _prepare_graph(graph: Graph, choice: Choice, listing: bool) -> "SmallJoin | HubJoin | MarkJoin | Waves":
    if choice.backend != "cpu":
        return _prepare(graph.relations(), choice)
    if graph.is_small and (join := _if_small(graph.relations())):
        return join
    from explainer.backends.cpu.hubs import HubJoin

    neighbours = graph.relations()[0].col1 if listing else graph.oriented.neighbours
    return HubJoin(graph.oriented.starts, neighbours)


def _prepare(relations: Relations, choice: Choice) -> "SmallJoin | MarkJoin | Waves":
    if choice.backend == "cpu":
        if join := _if_small(relations):
            return join
        from explainer.backends.cpu.marks import MarkJoin

        return MarkJoin(*relations)
    from explainer import gpu
    from explainer.backends.machines import open_machine

    if choice.backend == "cuda":
        machine = open_machine("cuda", RunOptions("tuned"))
    else:  # Only the simulator needs a plan from the host, to refuse a join that is too large for it.
        machine = open_machine("simulator", RunOptions("tuned", threads_per_block=32), build_plan(*relations))
    return gpu.start_join(machine, relations, ANSWER_UNIT)


def _pieces(relations: Relations, choice: Choice) -> Iterator[Keys]:
    """Yield the sorted triangles. All backends use one order, so the CPU can resume after the GPU fails."""
    yielded = 0
    try:
        for piece in _prepare(relations, choice).pieces():
            yielded += len(piece)
            yield piece
    except GpuOutOfMemory as error:
        for piece in _prepare(relations, choice.fall_back(error)).pieces():
            yield piece[yielded:]
            yielded = max(0, yielded - len(piece))


def _in_batches(pieces: Iterable[Keys], batch_rows: int) -> Iterator[Keys]:
    """Yield the same rows in batches of `batch_rows`, and then what is left."""
    waiting: list[Keys] = []
    room = batch_rows
    for piece in pieces:
        while len(piece) >= room:
            yield np.concatenate([*waiting, piece[:room]])
            piece, waiting, room = piece[room:], [], batch_rows
        if len(piece):
            waiting.append(piece)
            room -= len(piece)
    if waiting:
        yield np.concatenate(waiting)
