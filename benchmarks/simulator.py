"""Our simulator, with every check on, against numba's, on the join's kernel of searches and barriers."""

import os
from functools import partial

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

from timing import race

import explainer as ex
from explainer import datasets, gpu
from explainer.backends.device import Device
from explainer.backends.simulated import Simulator


def main() -> None:
    relations = datasets.les_miserables().relations()
    items = ex.build_plan(*relations).total_work

    def count(machine: type[Device | Simulator], threads: int) -> int:
        return gpu.start_join(machine(threads), relations, 256).count()

    for threads in (32, 256):
        seconds = race({"ours": partial(count, Simulator, threads), "numba": partial(count, Device, threads)})
        print(
            f"count_hits, {items} items, {threads} threads a block: ours {seconds['ours']:.3f} s, "
            f"numba's {seconds['numba']:.2f} s, {seconds['numba'] / seconds['ours']:.0f} times"
        )


if __name__ == "__main__":
    main()
