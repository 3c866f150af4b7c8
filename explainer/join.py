"""The answers, and the choice of backend.

numba takes a second to import, so the modules that need it are imported where they are used.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from explainer.columns import Column, Keys, fits_u32, pair_columns
from explainer.graph import Graph
from explainer.numbering import number_together
from explainer.plan import PlanRun, WorkPlan
from explainer.relation import Relation, Relations
from explainer.report import unknown_name, whole_number

if TYPE_CHECKING:
    from explainer.cpu import MarkJoin
    from explainer.gpu import KernelJoin

BACKENDS = ("auto", "cuda", "simulator", "cpu")
# Below this the CPU is done in about the second that starting CUDA and compiling the kernels takes. It is an
# estimate: benchmarks/gpu.py measures the crossing point on a card.
GPU_MIN_ROWS = 16_000_000


def run_plan(
    plan: WorkPlan,
    backend: str = "auto",
    kernels: str = "plain",
    threads_per_block: int = 256,
    *,
    memory_budget: int = 1 << 30,
    seed: int | None = None,
) -> PlanRun:
    """Return the run of a plan: its triangles, and what each block did.

    "auto" takes the GPU; with none, the simulator for a lesson-sized plan, and past that the CPU.
    `memory_budget` and `seed` are as in `gpu.run_kernels`.

    >>> from explainer import build_plan
    >>> edges = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    >>> run = run_plan(build_plan(edges, edges, edges, block_work_unit=3))
    >>> run.block_counts.tolist(), run.triangles.tolist()
    ([3, 1], [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
    """
    from explainer import cpu, gpu

    _check_backend(backend)
    gpu.check_options(plan, kernels, threads_per_block, memory_budget)
    reason = "asked for"
    if backend == "auto":
        chosen, why = gpu.choose_backend(backend, kernels)
        if chosen != "cuda" and gpu.simulated_steps(plan, threads_per_block) > gpu.LESSON_STEPS:
            backend, reason = "cpu", f"{why}, and the plan is too large to simulate in a few seconds"
    if backend != "cpu":
        return gpu.run_kernels(
            plan,
            backend=backend,
            kernels=kernels,
            threads_per_block=threads_per_block,
            memory_budget=memory_budget,
            seed=seed,
        )
    triangles = cpu.MarkJoin(plan.xy, plan.yz, plan.xz).rows()
    offsets = cpu.block_offsets(plan, triangles)
    counts = np.diff(offsets, append=len(triangles))
    return PlanRun(plan, triangles, counts, offsets, "cpu", reason, int(threads_per_block))


def triangle_join(xy: Any, yz: Any, xz: Any, *, backend: str = "auto") -> NDArray[Any]:
    """Return every (x, y, z) with (x, y) in xy, (y, z) in yz and (x, z) in xz, as a sorted (n, 3) array.

    >>> triangle_join([("ann", "tea")], [("tea", "cafe"), ("tea", "home")], [("ann", "cafe")]).tolist()
    [['ann', 'tea', 'cafe']]
    """
    relations, labels = number_relations(xy, yz, xz)
    return _prepare(relations, backend).rows(labels)


def count_join(xy: Any, yz: Any, xz: Any, *, backend: str = "auto") -> int:
    """Return the number of rows of `triangle_join`, without building them.

    >>> count_join([(1, 2)], [(2, 3), (2, 4)], [(1, 3), (1, 4)])
    2
    """
    return _prepare(number_relations(xy, yz, xz)[0], backend).count()


def iter_join(
    xy: Any, yz: Any, xz: Any, batch_rows: int = 1_000_000, *, backend: str = "auto"
) -> Iterator[NDArray[Any]]:
    """Return an iterator over the rows of `triangle_join`, `batch_rows` at a time, in bounded memory.

    >>> [batch.tolist() for batch in iter_join([(1, 2)], [(2, 3), (2, 4)], [(1, 3), (1, 4)], batch_rows=1)]
    [[[1, 2, 3]], [[1, 2, 4]]]
    """
    batch_rows = whole_number("batch_rows", batch_rows, low=1)
    relations, labels = number_relations(xy, yz, xz)
    batches = _in_batches(_prepare(relations, backend).pieces(), batch_rows)
    return batches if labels is None else (labels[batch] for batch in batches)


def count_triangles(graph: Any, *, backend: str = "auto") -> int:
    """Return the number of triangles of a Graph, or of anything that Graph takes.

    >>> count_triangles([(1, 2), (2, 3), (3, 1), (3, 4), (4, 1)])
    2
    """
    from explainer import cpu

    graph = Graph(graph)
    if answer_backend(backend, graph.edge_count)[0] == "cpu":
        return cpu.count_oriented(graph._oriented.starts, graph._oriented.neighbours)
    return _prepare(graph.relations(), backend).count()


def list_triangles(graph: Any, *, backend: str = "auto") -> NDArray[Any]:
    """Return each triangle once, as an (n, 3) array of the graph's own ids.

    The order is that of the keys, so it depends on the graph alone: not on the backend or the edges' order.

    >>> list_triangles([("a", "b"), ("b", "c"), ("c", "a")]).tolist()
    [['a', 'b', 'c']]
    """
    graph = Graph(graph)
    return _prepare(graph.relations(), backend).rows(graph.labels)


def answer_backend(backend: str, row_count: int) -> tuple[str, str]:
    """Return where an answer function runs for this many rows of xy, and why."""
    _check_backend(backend)
    if backend != "auto":
        return backend, "asked for"
    if row_count < GPU_MIN_ROWS:
        return "cpu", "the input is too small to pay for starting a GPU"
    from explainer.machines import find_gpu

    gpu = find_gpu()
    return ("cuda" if gpu.available else "cpu"), gpu.detail


def number_relations(xy: Any, yz: Any, xz: Any) -> tuple[Relations, Column | None]:
    """Return three Relations and, where their keys had to be numbered, the labels that the numbers index."""
    from explainer.threads import run_jobs, thread_count

    given = {id(pairs): (name, pairs) for name, pairs in (("xz", xz), ("yz", yz), ("xy", xy))}
    ready = {key: pairs for key, (_, pairs) in given.items() if isinstance(pairs, Relation)}
    columns = {
        key: (pairs.col0, pairs.col1) if key in ready else pair_columns(pairs, name)
        for key, (name, pairs) in reversed(given.items())
    }
    flat = [column for pair in columns.values() for column in pair]
    threads = thread_count(sum(map(len, flat)))
    labels = None
    if not all(run_jobs(fits_u32, flat, threads)):
        keys, labels = number_together(flat)
        columns, ready = dict(zip(columns, zip(keys[::2], keys[1::2], strict=True), strict=True)), {}
    unsorted = [key for key in columns if key not in ready]
    # With three sorts and two threads, one thread would idle for a third of the time.
    made = run_jobs(lambda key: Relation._of_columns(*columns[key]), unsorted, 3 if threads > 1 else 1)
    ready |= zip(unsorted, made, strict=True)
    return (ready[id(xy)], ready[id(yz)], ready[id(xz)]), labels


def _check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)


def _prepare(relations: Relations, backend: str) -> "MarkJoin | KernelJoin":
    backend, _ = answer_backend(backend, len(relations[0]))
    if backend == "cpu":
        from explainer.cpu import MarkJoin

        return MarkJoin(*relations)
    from explainer import gpu

    return gpu.prepare_answer(relations, backend)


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
