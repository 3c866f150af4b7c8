"""Time the CPU path against other functions: on two threads, warmed up, from a shuffled array to the answer.

python benchmarks/cpu.py [GRAPH_FILE ...] [--only count list simple nodes join scaling memory loading]
"""

import argparse
import os
import tracemalloc
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

os.environ["NUMBA_NUM_THREADS"] = "2"

import networkx
import numba
import numpy as np
import pandas as pd
import peers
import pyarrow
import pyarrow.csv
from timing import time_runs

import explainer as ex
from explainer import datasets

SCALES = 16, 18, 20


def shuffled(pairs: Any) -> np.ndarray:
    pairs = np.asarray(pairs, np.uint32)
    return pairs[np.random.default_rng(0).permutation(len(pairs))]


@cache
def edges_of(name: str | int) -> np.ndarray:
    return shuffled(datasets.kronecker_edges(name) if isinstance(name, int) else np.loadtxt(name, np.uint32))


@cache
def simple_edges_of(name: str | int) -> np.ndarray:
    graph = ex.Graph(edges_of(name))
    return shuffled(graph.labels[np.asarray(graph.relations()[0])])


def label(name: str | int) -> str:
    return f"Kronecker {name}" if isinstance(name, int) else Path(name).name.split(".")[0]


def size(result: Any) -> int:
    return result if isinstance(result, int) else len(result)


def against(work: str, ours: Callable, runs: dict[str, Callable], repeats: int) -> float:
    seconds = time_runs({"ours": ours, **runs}, repeats, size)
    own = seconds.pop("ours")
    ratio = min(seconds.values()) / own
    others = ", ".join(f"{name} {1e3 * time:,.0f}" for name, time in seconds.items())
    print(f"| {work} | {1e3 * own:,.1f} | {others} | {ratio:,.1f} |", flush=True)
    return ratio


def compare_counts(
    files: list[str], get_edges: Callable, prefix: str, functions: dict[str, Callable]
) -> None:
    ratios = []
    for name in (*files, *SCALES):
        edges = get_edges(name)
        ours = partial(ex.count_triangles, edges, backend="cpu")
        others = {library: partial(function, edges) for library, function in functions.items()}
        repeats = {20: 1, 18: 3}.get(name, 7)
        ratios.append(against(f"`count_triangles`, {prefix}{label(name)}", ours, others, repeats))
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f} |")


def compare_lists(files: list[str], get_edges: Callable, prefix: str, functions: dict[str, Callable]) -> None:
    for name in (*files, 16):
        edges = get_edges(name)
        ours = partial(ex.list_triangles, edges, backend="cpu")
        others = {library: partial(function, edges) for library, function in functions.items()}
        against(f"`list_triangles`, {prefix}{label(name)}", ours, others, 3 if name == 16 else 7)


def count(files: list[str]) -> None:
    functions = {"GraphBLAS": peers.graphblas_by("rows"), "GraphBLAS dot": peers.graphblas_by("dot")}
    compare_counts(files, edges_of, "", functions | {"NetworKit": peers.networkit_count})


def list_(files: list[str]) -> None:
    compare_lists(files, edges_of, "", {"DuckDB": peers.duckdb_list, "igraph": peers.igraph_list})


def simple(files: list[str]) -> None:
    functions = {f"GraphBLAS {form}": peers.graphblas_by(form, is_simple=True) for form in ("rows", "dot")}
    compare_counts(files, simple_edges_of, "simple ", functions)
    compare_lists(files, simple_edges_of, "simple ", {"DuckDB": peers.duckdb_list_simple})


def nodes(files: list[str]) -> None:
    for name in files[:1] or [12]:
        edges = simple_edges_of(name)
        graph = networkx.Graph(edges.tolist())
        runs = {
            "ours": lambda edges=edges: ex.node_triangles(edges)["clustering"].sum(),
            "NetworKit": lambda edges=edges: peers.networkit_clustering(edges).sum(),
            "NetworkX": lambda graph=graph: sum(networkx.clustering(graph).values()),
        }
        seconds = time_runs(runs, 5, lambda total: round(total, 6))
        ratios = ", ".join(
            f"{time / seconds['ours']:.1f} times {peer}" for peer, time in list(seconds.items())[1:]
        )
        print(f"node_triangles, {label(name)}: {1e3 * seconds['ours']:.1f} ms, {ratios}")


def join(_files: list[str]) -> None:
    def compare(function: Callable, what: str, relations: list[np.ndarray], repeats: int) -> None:
        duckdb = {"DuckDB": partial(peers.duckdb_join, *relations, function is ex.triangle_join)}
        against(
            f"`{function.__name__}`, {what}", partial(function, *relations, backend="cpu"), duckdb, repeats
        )

    compare(ex.count_join, "a hub of 30,000 in every column", [shuffled(r) for r in datasets.hubs(30_000)], 1)
    for keys, what in ((10**4, "10,000 keys"), (10**6, "1,000,000 keys"), (2**32, "all of u32")):
        relations = np.random.default_rng(0).integers(keys, size=(3, 10**6, 2), dtype=np.uint32)
        for function in (ex.count_join, ex.triangle_join):
            compare(function, f"a million rows over {what}", list(relations), 7)


def scaling(_files: list[str]) -> None:
    def on_threads(threads: int) -> int:
        numba.set_num_threads(threads)
        return ex.count_triangles(edges_of(18), backend="cpu")

    one, two = time_runs({threads: partial(on_threads, threads) for threads in (1, 2)}, 7).values()
    print(f"Two threads against one, Kronecker 18: {one / two:.2f} times")
    for function in (ex.count_join, ex.triangle_join):
        stars = {
            n: partial(function, *[shuffled(datasets.looped_star(n)[0])] * 3, backend="cpu")
            for n in (200_000, 2_000_000)
        }
        small, large = time_runs(stars, 7, lambda _: None).values()
        print(f"Ten times the looped star, {function.__name__}: {large / small:.1f} times as long")


def memory(_files: list[str]) -> None:
    def peak(function: Callable, edges: np.ndarray) -> tuple[int, Any]:
        function(edges[:1000], backend="cpu")
        tracemalloc.start()  # It sees NumPy's arrays, and those that compiled code makes.
        result = function(edges, backend="cpu")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most, result

    extra, _ = peak(ex.count_triangles, edges_of(20))
    print(f"Memory to count Kronecker 20: {extra / edges_of(20).nbytes:.2f} times the input")
    counting, _ = peak(ex.count_triangles, edges_of(16))
    listing, rows = peak(ex.list_triangles, edges_of(16))
    print(f"More to list Kronecker 16: {(listing - counting) / rows.nbytes:.2f} times the output")


def loading(_files: list[str]) -> None:
    def arrow(path: Path) -> None:
        table = pyarrow.csv.read_csv(path)
        pyarrow.chunked_array([*table[0].chunks, *table[1].chunks]).dictionary_encode()

    names = np.array([f"User_{number:x}" for number in range(400_000)], object)
    for kind, ids in (("names", names), ("numbers", np.arange(len(names)))):
        with TemporaryDirectory() as folder:
            large, small = Path(folder, "large.csv"), Path(folder, "small.csv")
            for path, rows in ((large, 4_000_000), (small, 400_000)):
                pairs = ids[np.random.default_rng(0).integers(rows // 10, size=(rows, 2))]
                pd.DataFrame(pairs, columns=["source", "target"]).to_csv(path, index=False)
            runs = {
                "ours": partial(ex.read_graph, large),
                "Arrow": partial(arrow, large),
                "tenth": partial(ex.read_graph, small),
            }
            ours, parse, tenth = time_runs(runs, 3, lambda _: None).values()
        print(
            f"read_graph, four million edges of {kind}: {ours:.2f} s, "
            f"{ours / parse:.1f} times Arrow, {ours / tenth:.1f} times a tenth"
        )


if __name__ == "__main__":
    parts = {
        "count": count,
        "list": list_,
        "simple": simple,
        "nodes": nodes,
        "join": join,
        "scaling": scaling,
        "memory": memory,
        "loading": loading,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="SNAP edge lists, such as ego-Facebook and Slashdot")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print("| Work | Ours, ms | Peers, ms | Times faster than the best |\n|---|---:|---|---:|")
    for part in options.only:
        parts[part](options.files)
