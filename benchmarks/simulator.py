"""Our simulator, with every check on, against numba's, on the join's kernel of searches and barriers."""

import os
from functools import partial

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

from timing import race

import explainer as ex
from explainer import datasets, gpu, machines


def main() -> None:
    relations = datasets.les_miserables().relations()
    items = ex.build_plan(*relations).total_work
    for threads in (32, 256):
        machine_of = {"ours": machines.Simulator(), "numba": machines.Device()}
        joins = {
            name: gpu.KernelJoin(machine, relations, 256, "plain", threads)
            for name, machine in machine_of.items()
        }

        def count_hits(join: gpu.KernelJoin) -> int:
            if isinstance(join.machine, machines.Simulator):
                join.machine = machines.Simulator()  # With an empty trace, so that every event is kept.
            scratch = [join.machine.empty(items, "uint32") for _ in "xyz"]
            return int(join.machine.download(join.count_blocks(0, items, scratch)[0]).sum())

        seconds = race({name: partial(count_hits, join) for name, join in joins.items()}, repeats=5)
        print(
            f"count_hits, {items} items, {threads} threads a block: ours {seconds['ours']:.3f} s, "
            f"numba's {seconds['numba']:.2f} s, {seconds['numba'] / seconds['ours']:.0f} times"
        )


if __name__ == "__main__":
    main()
