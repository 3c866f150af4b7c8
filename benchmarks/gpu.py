"""Time the plain and tuned kernels on a GPU, and the CPU path. It needs only NumPy, numba and numba-cuda.

python benchmarks/gpu.py [--scales 14 16 18 20 22]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import numba
from timing import time_runs

import explainer as ex
from explainer import datasets, gpu
from explainer.backends import device, machines
from explainer.backends.run import KERNELS, RunOptions
from explainer.data.relation import Relations
from explainer.join import ANSWER_UNIT

FIRST_CALL = """
import time, explainer as ex
graph = ex.datasets.kronecker(5)
start = time.perf_counter()
ex.count_triangles(graph, backend="cuda")
print(time.perf_counter() - start)
"""


def resident(kernels: str, relations: Relations) -> Callable[[], int]:
    """Return a function that plans and counts the join, with its relations already on the GPU."""
    machine = machines.open_machine("cuda", RunOptions(kernels=kernels))
    columns = machine.upload_columns(relations)
    machine.upload_columns = lambda _: columns
    return lambda: gpu.start_join(machine, relations, ANSWER_UNIT).count()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[14, 16, 18, 20, 22])
    options = parser.parse_args()
    found = device.find_gpu()
    if not found.available:
        raise SystemExit(f"{found.detail}. {device.HOW_TO_GET_CUDA}")
    start = float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], cwd=sys.path[0]))
    cores = numba.get_num_threads()
    print(f"{found.detail}. Starting CUDA and compiling, once in each process: {start:.1f} s\n")
    print(
        f"| Scale | Edges | Plain | Tuned | Plain / tuned | Tuned, with copies | CPU, 2 threads | CPU, {cores} |"
    )
    print("|---:" * 8 + "|")

    def on_cpu(graph: ex.Graph, threads: int) -> int:
        numba.set_num_threads(min(threads, cores))
        return ex.count_triangles(graph, backend="cpu")

    for scale in options.scales:
        graph = datasets.kronecker(scale)
        runs = {kernels: resident(kernels, graph.relations()) for kernels in KERNELS}
        runs["with copies"] = partial(ex.count_triangles, graph, backend="cuda")
        runs |= {"two": partial(on_cpu, graph, 2), "all": partial(on_cpu, graph, cores)}
        plain, tuned, *others = (
            1e3 * seconds for seconds in time_runs(runs, 3 if scale < 22 else 1).values()
        )
        cells = [f"{cell:,.1f}" for cell in (plain, tuned, plain / tuned, *others)]
        print(f"| {scale} | {graph.edge_count:,} | {' | '.join(cells)} |", flush=True)
    print("\nTimes are in ms, from a built graph to its count.")
    print("Set GPU_MIN_ROWS to the size at which the CPU takes longer than starting CUDA.")


if __name__ == "__main__":
    main()
