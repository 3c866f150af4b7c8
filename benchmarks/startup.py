"""Time whole processes, with warm disk caches, since that is what a user waits for.

python benchmarks/startup.py [GRAPH_FILE]
"""

import gzip
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import time_runs

NETWORKX = "import sys, networkx as nx; print(sum(nx.triangles(nx.read_edgelist(sys.argv[1])).values()) // 3)"
LAUNCH = """
import numpy as np
from numba import cuda

@cuda.jit
def double(values):
    values[cuda.grid(1)] *= 2

values = np.arange(4)
double[1, 4](values)
print(values.sum())
"""
SLICE = """
import time
from numba import cuda

@cuda.jit
def fill(values):
    values[cuda.grid(1)] = 1

def seconds(values):
    start = time.perf_counter()
    fill[1, 64](values[:64])
    cuda.synchronize()
    return time.perf_counter() - start

arrays = cuda.managed_array(64), cuda.managed_array(20_000_000)
small, large = map(min, zip(*([seconds(array) for array in arrays] for _ in range(9))))
print(f"{large / small:.1f}")
"""


def python(*words: object, **variables: str) -> str:
    """Return the first word that a process prints."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True, check=True)
    return done.stdout.split()[0].replace(",", "")


def show(work: str, seconds: dict[str, float]) -> None:
    (_, own), (peer, theirs) = seconds.items()
    print(f"| {work} | {own:.2f} | {peer}: {theirs:.2f} | {own / theirs:.2f} |", flush=True)


def main(folder: Path) -> None:
    graphs = {"five edges": b"0 1\n1 2\n0 2\n2 3\n1 3\n"}
    for path in map(Path, sys.argv[1:]):
        graphs[path.name] = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
    edges, script, ours = folder / "edges.txt", folder / "script.py", partial(python, "-m", "explainer")
    print("| Command | Ours, s | Peer, s | Times as long |\n|---|---:|---|---:|")
    for name, content in graphs.items():
        edges.write_bytes(content)
        runs = {
            "ours": partial(ours, "triangles", edges),
            "NetworkX": partial(python, "-c", NETWORKX, edges),
        }
        show(f"`explainer triangles`, {name}", time_runs(runs, 7))
    script.write_text(LAUNCH)
    numbas = partial(python, script, NUMBA_ENABLE_CUDASIM="1")
    runs = {"ours": partial(ours, "run", script), "numba's simulator": numbas}
    show("`explainer run`, one tiny launch", time_runs(runs, 7))
    script.write_text(SLICE)
    print(f"A launch on 64 of 20 million managed elements: {ours('run', script)} times one on an array of 64")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
