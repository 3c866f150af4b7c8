"""Time the simulator, warmed up and with every check and the trace on, against numba's simulator and Oclgrind."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
from timing import time_runs
from workloads import SIDE, TILE, WORKLOADS, product

import explainer as ex
from explainer import datasets
from explainer.backends import device

OPENCL_PRODUCT = f"""
kernel void product(global const float *a, global const float *b, global float *out) {{
    local float left[{TILE}][{TILE}], right[{TILE}][{TILE}];
    int column = get_global_id(0), row = get_global_id(1), x = get_local_id(0), y = get_local_id(1);
    float total = 0;
    for (int start = 0; start < {SIDE}; start += {TILE}) {{
        left[y][x] = a[row * {SIDE} + start + x];
        right[y][x] = b[(start + y) * {SIDE} + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < {TILE}; k++) total += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }}
    out[row * {SIDE} + column] = total;
}}"""


def oclgrind(folder: Path, side: int) -> None:
    """Run the product's first `side` rows and columns in Oclgrind."""
    size, block = 4 * SIDE**2, min(side, TILE)
    launch = f"product.cl\nproduct\n{side} {side} 1\n{block} {block} 1\n" + f"<size={size} fill=1>\n" * 3
    (folder / "product.cl").write_text(OPENCL_PRODUCT)
    (folder / "product.sim").write_text(launch)
    command = ["oclgrind-kernel", "--data-races", "--uninitialized", "product.sim"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    if done.stderr and side == SIDE:
        sys.exit(done.stderr.decode())


def main() -> None:
    for name, seconds in time_runs(WORKLOADS, 3, lambda _: None).items():
        print(f"{name}: {seconds:.3f} s")

    if shutil.which("oclgrind-kernel"):
        with tempfile.TemporaryDirectory() as folder:
            whole, start_up = (partial(oclgrind, Path(folder), side) for side in (SIDE, 1))
            seconds = time_runs({"ours": product, "whole": whole, "start-up": start_up}, 7)
        theirs = seconds["whole"] - seconds["start-up"]
        print(
            f"The tiled product in Oclgrind, minus start-up: {theirs:.2f} s, {theirs / seconds['ours']:.0f} times"
        )
    else:
        print("Oclgrind is not installed")

    plan = ex.build_plan(*datasets.les_miserables().relations(), 256)
    run = partial(ex.run_plan, plan, threads_per_block=32)
    # No backend uses numba's simulator, so here it takes the place of a GPU.
    device.find_gpu = lambda: device.Availability(True, "numba's simulator")
    runs = {"ours": partial(run, "simulator"), "numba": partial(run, "cuda")}
    seconds = time_runs(runs, 3, lambda run: np.sum(run.triangles))
    print(
        f"The join on Les Misérables: ours {seconds['ours']:.3f} s, numba's simulator {seconds['numba']:.2f} s, "
        f"{seconds['numba'] / seconds['ours']:.0f} times"
    )


if __name__ == "__main__":
    main()
