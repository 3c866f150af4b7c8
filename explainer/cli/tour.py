"""The commands for a new user: `demo` walks through a small join, and `doctor` shows what is installed."""

import platform
from argparse import Namespace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import explainer as ex
from explainer import datasets
from explainer.base.tables import Table, counted
from explainer.cli.console import announcing_compilation, command, note, show

DEMO_UNIT = 8
PACKAGES = ("numpy", "numba", "numba-cuda", "matplotlib", "ipywidgets", "jupyterlab", "pandas")


class BackendStatus(NamedTuple):
    """One line of `doctor`'s table of backends."""

    available: bool
    detail: str
    how_to_get: str | None = None


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, demo)
    parser.add_argument(
        "--figures", metavar="DIR", type=Path, help="also save pictures as PNG files in this folder"
    )
    command(commands, doctor)


@announcing_compilation()
def demo(options: Namespace) -> int:
    """Show, step by step, how a GPU finds the triangles in a small graph.

    Prints three tables: how much work each edge needs, how that work is shared
    between blocks of GPU threads, and where each block writes its triangles.
    With no GPU, it runs on the simulator.

    examples:
      explainer demo
      explainer demo --figures pictures
    """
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
    data |= {"backend": run.backend, "reason": run.reason, "ok": report.ok}
    show(options, "\n\n".join(map(str, parts)), data)
    if options.figures:
        _save_figures(run, options.figures)
    return 0 if report.ok else 1


def doctor(options: Namespace) -> None:
    """Show what is installed, and whether a GPU can be used.

    Lists the versions of the packages, and says which backends work here. A
    backend is a place where work can run: the CPU, the simulator or a GPU. If
    a backend or the C compiler is missing, it says how to get it.

    example:
      explainer doctor
    """
    versions = {"explainer": ex.__version__, "python": platform.python_version()}
    versions |= {name: _version(name) for name in PACKAGES}
    backends = _backends()
    rows = [(name, "yes" if status.available else "no", status.detail) for name, status in backends.items()]
    advice = [f"To get {name}: {status.how_to_get}" for name, status in backends.items() if status.how_to_get]
    statuses = {name: status._asdict() for name, status in backends.items()}
    text = f"{Table('Versions', rows=list(versions.items()))}\n{Table('Backends', rows=rows, notes=advice)}"
    show(options, text, {"versions": versions, "backends": statuses})


def _save_figures(run: ex.PlanRun, folder: Path) -> None:
    from explainer import layouts, viz
    from explainer.files.output import make_folder, whole_file

    plan = run.plan
    simulated = ex.run_plan(plan, "simulator", threads_per_block=DEMO_UNIT)
    count_hits = next(launch for launch in simulated.launches if launch.kernel == "count_hits")
    wide, narrow = (layouts.catalog.layout("hipResourceViewDesc", layouts.TARGETS[i]) for i in (0, 4))
    figures = {
        "layout": viz.plot_layout(wide, narrow),
        "relations": viz.plot_relations(plan, row=2),
        "prefix_sum": viz.plot_prefix_sum(plan),
        "scan": viz.plot_scan(plan),
        "blocks": viz.plot_blocks(plan),
        "balance": viz.plot_balance(ex.build_plan(*datasets.skewed(), block_work_unit=32)),
        "block_output": viz.plot_block_output(run),
        "trace": viz.plot_trace(count_hits, 1, 1),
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


def _backends() -> dict[str, BackendStatus]:
    import numba

    from explainer.backends.device import HOW_TO_GET_CUDA, find_gpu
    from explainer.layouts import HOW_TO_GET_CLANG, find_clang

    try:
        clang = BackendStatus(True, find_clang().program)
    except ex.BackendError:
        clang = BackendStatus(False, "needed only to read C headers", HOW_TO_GET_CLANG)
    has_gpu, gpu_detail = find_gpu()
    return {
        "cpu": BackendStatus(True, counted(numba.get_num_threads(), "thread")),
        "simulator": BackendStatus(True, "interprets the kernels as numba types them, with checks"),
        "cuda": BackendStatus(has_gpu, gpu_detail, None if has_gpu else HOW_TO_GET_CUDA),
        "clang": clang,
    }


def _plan_table(plan: ex.WorkPlan, labels: Any) -> Table:
    rows = []
    for row, (x, y) in enumerate(plan.xy):
        z_in_yz = " ".join(labels[plan.yz.col1[plan.xy_yz_start[row] : plan.xy_yz_end[row]]])
        z_in_xz = " ".join(labels[plan.xz.col1[plan.xy_xz_start[row] : plan.xy_xz_end[row]]])
        work, prefix = int(plan.work[row]), int(plan.xy_work_prefix[row])
        rows.append((row, f"{labels[x]} {labels[y]}", z_in_yz, z_in_xz, work, prefix, "#" * work))
    title = "1. Plan. A row's work is the shorter of its two ranges; the prefix sum lays the work end to end."
    header = ("row", "x y", "z in yz", "z in xz", "work", "prefix", "")
    return Table(title, header, rows, [f"total_work = {plan.total_work}"])


def _block_table(run: ex.PlanRun, labels: Any) -> Table:
    rows = []
    for block, count in enumerate(run.block_counts.tolist()):
        items, xy_rows, candidates, hits = run.block(block)
        marked = " ".join(labels[z] + ("+" if hit else ".") for z, hit in zip(candidates, hits, strict=True))
        rows.append((block, f"{items[0]}-{items[-1]}", f"{xy_rows[0]}-{xy_rows[-1]}", marked, count))
    title = f"2. Blocks. Each takes {DEMO_UNIT} items, of any rows, and searches the other range for them."
    return Table(title, ("block", "items", "rows", "candidates (+ is a hit)", "block_counts"), rows)


def _output_table(run: ex.PlanRun, labels: Any) -> Table:
    rows = []
    for block, offset in enumerate(run.block_offsets.tolist()):
        triangles = run.triangles[offset : offset + run.block_counts[block]]
        rows.append((block, offset, " ".join("".join(labels[triangle]) for triangle in triangles)))
    title = "3. Join. The prefix sum of the counts says where each block writes, so the output is sorted."
    total = counted(len(run.triangles), "triangle")
    return Table(title, ("block", "block_offsets", "triangles"), rows, [total])
