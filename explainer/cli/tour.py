"""The commands for a first visit."""

import platform
from argparse import Namespace
from importlib import metadata
from pathlib import Path
from typing import Any

import explainer as ex
from explainer import datasets
from explainer.base.tables import Table, counted
from explainer.cli.console import announcing_compilation, command, note, show

DEMO_UNIT = 8
PACKAGES = ("numpy", "numba", "numba-cuda", "matplotlib", "ipywidgets", "jupyterlab", "pandas")


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, demo)
    parser.add_argument("--figures", metavar="DIR", type=Path, help="also save the main pictures there")
    command(commands, doctor)


def demo(options: Namespace) -> int:
    """Walk a small graph through its plan, its blocks and the join."""
    with announcing_compilation():
        graph = datasets.lesson_graph()
        plan = ex.build_plan(*graph.relations(), block_work_unit=DEMO_UNIT)
        run = ex.run_plan(plan, threads_per_block=DEMO_UNIT)
    report = ex.verify_plan(run, *graph.relations())
    parts = [
        f"{graph}. Each edge goes to its end of higher degree, and the edges are xy, yz and xz:\n\n"
        "    tri(x, y, z) :- xy(x, y), yz(y, z), xz(x, z)",
        _plan_table(plan, graph.labels),
        _block_table(run, graph.labels),
        _output_table(run, graph.labels),
        f"Backend: {run.backend} ({run.reason})\n{report}",
    ]
    data = {"triangles": len(run.triangles), "total_work": plan.total_work, "block_counts": run.block_counts}
    show(
        options,
        "\n\n".join(map(str, parts)),
        data | {"backend": run.backend, "reason": run.reason, "ok": report.ok},
    )
    if options.figures:
        _save_figures(run, options.figures)
    return 0 if report.ok else 1


def doctor(options: Namespace) -> None:
    """Show versions and backends, and how to get a missing one."""
    versions = {"explainer": ex.__version__, "python": platform.python_version()}
    versions |= {name: _version(name) for name in PACKAGES}
    backends = _backends()
    rows = [(name, "yes" if b["available"] else "no", b["detail"]) for name, b in backends.items()]
    advice = [f"To get {name}: {b['how_to_get']}" for name, b in backends.items() if not b["available"]]
    text = f"{Table('Versions', rows=list(versions.items()))}\n{Table('Backends', rows=rows, notes=advice)}"
    show(options, text, {"versions": versions, "backends": backends})


def _save_figures(run: ex.PlanRun, folder: Path) -> None:
    from explainer import layouts, viz
    from explainer.files.output import make_folder, whole_file

    plan = run.plan
    simulated = ex.run_plan(plan, "simulator", threads_per_block=DEMO_UNIT)
    wide, narrow = (layouts.catalog.layout("hipResourceViewDesc", layouts.TARGETS[i]) for i in (0, 4))
    figures = {
        "layout": viz.plot_layout(wide, narrow),
        "relations": viz.plot_relations(plan, row=2),
        "prefix_sum": viz.plot_prefix_sum(plan),
        "scan": viz.plot_scan(plan),
        "blocks": viz.plot_blocks(plan),
        "balance": viz.plot_balance(ex.build_plan(*datasets.skewed(), block_work_unit=32)),
        "block_output": viz.plot_block_output(run),
        "trace": viz.plot_trace(
            next(launch for launch in simulated.launches if launch.kernel == "count_hits"), 1, 1
        ),
    }
    make_folder(folder)
    for name, figure in figures.items():
        with whole_file(folder / f"{name}.png") as path:
            figure.savefig(path, dpi=150)
    note(f"saved {len(figures)} pictures in {folder}")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _backends() -> dict[str, dict[str, Any]]:
    import numba

    from explainer.backends.device import HOW_TO_GET_CUDA, find_gpu
    from explainer.layouts.c.clang import HOW_TO_GET_CLANG, find_clang

    try:
        clang = True, find_clang().program
    except ex.BackendError:
        clang = False, "needed only to read C headers"
    found = {
        "cpu": (True, counted(numba.get_num_threads(), "thread"), ""),
        "simulator": (True, "interprets the kernels as numba types them, with checks", ""),
        "cuda": (*find_gpu(), HOW_TO_GET_CUDA),
        "clang": (*clang, HOW_TO_GET_CLANG),
    }
    return {
        name: {"available": available, "detail": detail, "how_to_get": None if available else how}
        for name, (available, detail, how) in found.items()
    }


def _plan_table(plan: ex.WorkPlan, labels: Any) -> Table:
    rows = [
        (
            row,
            f"{labels[x]} {labels[y]}",
            " ".join(labels[plan.yz.col1[plan.xy_yz_start[row] : plan.xy_yz_end[row]]]),
            " ".join(labels[plan.xz.col1[plan.xy_xz_start[row] : plan.xy_xz_end[row]]]),
            int(plan.work[row]),
            int(plan.xy_work_prefix[row]),
            "#" * plan.work[row],
        )
        for row, (x, y) in enumerate(plan.xy)
    ]
    title = "1. Plan. A row's work is the shorter of its two ranges; the prefix sum lays the work end to end."
    return Table(
        title,
        ("row", "x y", "z in yz", "z in xz", "work", "prefix", ""),
        rows,
        [f"total_work = {plan.total_work}"],
    )


def _block_table(run: ex.PlanRun, labels: Any) -> Table:
    rows = []
    for b in range(run.plan.block_count):
        items, owners, candidates, hits = run.block(b)
        probes = " ".join(
            f"{labels[z]}{'+' if hit else '.'}" for z, hit in zip(candidates, hits, strict=True)
        )
        rows.append(
            (b, f"{items[0]}-{items[-1]}", f"{owners[0]}-{owners[-1]}", probes, int(run.block_counts[b]))
        )
    title = (
        f"2. Blocks. Each takes {DEMO_UNIT} items, of any rows, and seeks each candidate in the other range."
    )
    return Table(title, ("block", "items", "rows", "candidates (+ is a hit)", "block_counts"), rows)


def _output_table(run: ex.PlanRun, labels: Any) -> Table:
    rows = [
        (b, offset, " ".join("".join(labels[row]) for row in run.triangles[offset : offset + count]))
        for b, (offset, count) in enumerate(zip(run.block_offsets.tolist(), run.block_counts, strict=True))
    ]
    title = "3. Join. The prefix sum of the counts tells each block where to write, so the output is sorted."
    return Table(
        title, ("block", "block_offsets", "triangles"), rows, [counted(len(run.triangles), "triangle")]
    )
