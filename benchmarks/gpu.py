"""Plain kernels, tuned kernels and the CPU path, on a GPU. It needs only NumPy, numba and numba-cuda.

python benchmarks/gpu.py [--scales 12 14 16 18 20] [--backend simulator]
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import numba
from timing import race

import explainer as ex
from explainer import datasets, gpu, machines
from explainer.relation import Relations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[12, 14, 16, 18, 20])
    parser.add_argument("--unit", type=int, default=gpu.ANSWER_UNIT)
    parser.add_argument("--threads", type=int, default=256)
    parser.add_argument(
        "--backend", choices=("cuda", "simulator"), default="cuda", help="the simulator only tries the script"
    )
    options = parser.parse_args()
    start = time.perf_counter()
    try:
        backend, reason = gpu.choose_backend(options.backend, "tuned")
    except ex.BackendError as error:
        raise SystemExit(error) from None
    numba.set_num_threads(min(2, numba.config.NUMBA_NUM_THREADS))
    print(f"Backend: {backend} ({reason})" + ". These are not GPU times." * (backend != "cuda"))

    def count(kernels: str, relations: Relations) -> int:
        machine = machines.Device() if backend == "cuda" else machines.Simulator()
        return gpu.KernelJoin(machine, relations, options.unit, kernels, options.threads).count()

    count("tuned", datasets.kronecker(5).relations())
    print(f"Starting and compiling, once in each process: {time.perf_counter() - start:.1f} s")
    print("From a built graph to its count, with the copies to the device, in ms:\n")
    print(
        "| Scale | Edges | Plain | Tuned | CPU, 2 threads | Plain / tuned | CPU / tuned |\n"
        + "|---:" * 7
        + "|"
    )
    for scale in options.scales:
        graph = datasets.kronecker(scale)
        rivals = {kernels: partial(count, kernels, graph.relations()) for kernels in gpu.KERNELS}
        rivals["cpu"] = partial(ex.count_triangles, graph, backend="cpu")
        plain, tuned, cpu = (1e3 * seconds for seconds in race(rivals, repeats=3).values())
        times = f"{plain:,.1f} | {tuned:,.1f} | {cpu:,.1f} | {plain / tuned:.1f} | {cpu / tuned:.1f}"
        print(f"| {scale} | {graph.edge_count:,} | {times} |", flush=True)
    print(
        "\nGPU_MIN_ROWS in explainer/join.py belongs where the CPU's time passes the tuned time plus the start."
    )


if __name__ == "__main__":
    main()
