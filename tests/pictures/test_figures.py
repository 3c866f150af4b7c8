"""Still figures are legible at any size, and show the plan's own numbers."""

import itertools

import matplotlib
import numpy as np
import pytest
from cases import shared
from matplotlib.figure import Figure
from matplotlib.text import Text
from numba import cuda

import explainer as ex
from explainer import datasets, layouts, viz
from explainer.layouts import TARGETS, catalog

AWKWARD = [r"$\frac$", "<b>&", "a very long name indeed, with\na line break", "$x$", "é", *"FGHI"]
PLANS = {
    "empty": lambda: ex.build_plan([], [], []),
    "no work": lambda: ex.build_plan([(0, 1)], [], []),
    "one item": lambda: ex.build_plan([(0, 2**32 - 1)], [(2**32 - 1, 7)], [(0, 7)], 2**40),
    "lesson": lambda: ex.build_plan(*datasets.lesson_graph().relations(), 8),
    "unit 1": lambda: ex.build_plan(*datasets.lesson_graph().relations(), 1),
    "awkward labels": lambda: ex.build_plan(
        *[ex.Relation(datasets.lesson_graph().relations()[0], AWKWARD)] * 3, 8
    ),
    "dollars": lambda: ex.build_plan(*ex.Graph(itertools.combinations(["$$", "$", "^", "a"], 2)).relations()),
    "karate": lambda: ex.build_plan(*datasets.karate_club().relations(), 16),
    "star": lambda: ex.build_plan(*datasets.looped_star(300), 64),
    "facebook": lambda: ex.build_plan(*ex.read_graph(shared("graphs/facebook_combined.txt.gz")).relations()),
}


def drawn_texts(figure):
    """Render a figure, and return the texts that were really drawn."""
    texts, draw = {}, Text.draw
    with pytest.MonkeyPatch.context() as patch:
        figure.canvas.draw()
        patch.setattr(
            Text, "draw", lambda text, renderer: texts.update({id(text): text}) or draw(text, renderer)
        )
        figure.canvas.draw()
    return [text for text in texts.values() if text.get_visible() and text.get_text().strip()]


def assert_legible(figure):
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in drawn_texts(figure)]
    for name, box in boxes:
        assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1), (
            f"{name!r} is clipped in {figure}"
        )
    for (name, box), (other_name, other) in itertools.combinations(boxes, 2):
        assert not box.overlaps(other), f"{name!r} overlaps {other_name!r} in {figure}"


@pytest.mark.parametrize("name", PLANS)
def test_the_joins_figures_are_legible_at_any_size(name):
    plan, style = PLANS[name](), list(dict.items(matplotlib.rcParams))
    run = ex.run_plan(plan, "cpu")
    figures = [
        plot(plan)
        for plot in (
            viz.plot_relations,
            viz.plot_prefix_sum,
            viz.plot_scan,
            viz.plot_blocks,
            viz.plot_balance,
        )
    ]
    figures += [viz.plot_block_output(run), viz.plot_hits(run)]
    figures += [viz.plot_relations(plan, plan.row_count - 1)] if plan.row_count else []
    for figure in figures:
        assert_legible(figure)
    assert list(dict.items(matplotlib.rcParams)) == style


def test_layouts_are_legible():
    odd = layouts.parse_c(
        "struct Bits { unsigned a:1, wide:20; char c; }; union Both { char text[9]; double d; };"
        "struct Large { char flag; int table[5000]; }; struct Empty {};"
    )
    for name in catalog.names()[:4]:
        assert_legible(viz.plot_layout(catalog.layout(name, TARGETS[0]), catalog.layout(name, TARGETS[4])))
    for name in odd.names:
        assert_legible(viz.plot_layout(odd.layout(name, TARGETS[0])))
    texture = catalog.layout("cudaTextureDesc")
    assert_legible(viz.plot_layout(texture, data=texture.pack(sRGB=-1)))


def test_side_by_side_marks_only_what_differs():
    wide, narrow = (catalog.layout("hipResourceViewDesc", target) for target in (TARGETS[0], TARGETS[4]))
    assert "7 fields marked" in repr(viz.plot_layout(wide, narrow))
    assert "0 fields marked" in repr(viz.plot_layout(wide, wide))


def test_traces_are_legible():
    run = ex.run_plan(PLANS["lesson"](), "simulator", threads_per_block=4)
    for launch in run.launches:
        assert_legible(viz.plot_trace(launch, step=0))
        assert_legible(viz.plot_sectors(launch))
        assert_legible(viz.plot_banks(launch))
    assert_legible(viz.plot_trace(run.launches[0], thread=99))
    assert_legible(viz.plot_traffic({r"$\bad$": run}))
    assert_legible(viz.plot_growth([ex.build_plan(*datasets.looped_star(n)) for n in (3, 300)]))


def strided_launch(stride, dtype=np.float32, blocks=1, threads=32):
    def strided(stride):
        tile = cuda.shared.array(2048, dtype)
        tile[stride * cuda.threadIdx.x] = 1

    return ex.simulate(strided, blocks, threads, stride)


def lanes_by_bank(figure):
    """Read a picture of one array: the labels under each bank's number, from the top down."""
    columns = {}
    for text in sorted(figure.axes[0].texts, key=lambda text: text.get_position()[1]):
        if text.get_text().rstrip("+").isdigit():
            columns.setdefault(round(text.get_position()[0]), []).append(text.get_text())
    return {int(bank): lanes for bank, *lanes in columns.values() if lanes}


@pytest.mark.parametrize("stride", [0, 1, 2, 3, 8, 32, 33])
@pytest.mark.parametrize(("dtype", "parts"), [(np.int8, 1), (np.float32, 1), (np.float64, 2)])
def test_the_banks_drawn_agree_with_the_cost_model(stride, dtype, parts):
    launch = strided_launch(stride, dtype)
    tallest = max(map(len, lanes_by_bank(viz.plot_banks(launch)).values()))
    assert parts * (tallest - 1) == launch.cost.bank_conflicts


def test_each_lane_of_the_first_warp_is_drawn_under_its_bank():
    figure = viz.plot_banks(strided_launch(2, blocks=3, threads=64))
    assert lanes_by_bank(figure) == {2 * lane: [str(lane), str(lane + 16)] for lane in range(16)}
    assert_legible(figure)


def test_lanes_that_share_a_word_are_drawn_as_one_box():
    figure = viz.plot_banks(strided_launch(0))
    assert lanes_by_bank(figure) == {0: ["0+"]}
    assert_legible(figure)


def test_the_banks_are_drawn_for_each_arrays_worst_access():
    def transpose(out):
        tile, padded = cuda.shared.array((32, 32), np.float32), cuda.shared.array((32, 33), np.float32)
        lane = cuda.threadIdx.x
        for row in range(32):
            tile[row, lane] = padded[row, lane] = row
        cuda.syncthreads()
        out[lane] = tile[lane, 0] + padded[lane, 0]

    figure = viz.plot_banks(ex.simulate(transpose, 1, 32, np.zeros(32, np.float32)))
    assert "32 for tile, 1 for padded" in repr(figure)
    assert_legible(figure)


def test_plot_banks_refuses_what_is_not_a_launch():
    with pytest.raises(ex.InputError, match="simulate"):
        viz.plot_banks(PLANS["lesson"]())


def test_the_numbers_drawn_match_the_plan():
    plan = PLANS["lesson"]()

    def lines(figure):
        texts = sorted(figure.axes[0].texts, key=lambda text: round(text.get_position()[1] / 12))
        groups = itertools.groupby(texts, key=lambda text: round(text.get_position()[1] / 12))
        return [[text.get_text() for text in line] for _, line in groups]

    work, prefix = (list(map(str, array)) for array in (plan.work, plan.xy_work_prefix))
    assert lines(viz.plot_prefix_sum(plan))[-2:] == [["work", *work], ["xy_work_prefix", *prefix]]
    assert lines(viz.plot_scan(plan))[-1][-21:] == ["prefix", *prefix[:-1]]
    run = ex.run_plan(plan, "cpu")
    expected = [[f"block {b}", *(f"row {row}" for row in np.unique(run.block(b).rows))] for b in range(4)]
    assert lines(viz.plot_blocks(plan))[1:] == expected


@pytest.mark.parametrize("plot", [viz.plot_prefix_sum, viz.plot_scan, viz.plot_blocks])
def test_a_single_panel_goes_on_the_users_axes(plot):
    figure = Figure()
    assert plot(PLANS["lesson"](), ax=figure.add_subplot()) is figure and len(figure.axes) == 1
    with pytest.raises(ex.InputError):
        plot("a plan")


def test_results_show_as_tables_whose_text_stays_text():
    plan = PLANS["lesson"]()
    for result in (plan, ex.run_plan(plan, "cpu"), catalog.layout("cudaTextureDesc"), plan.buffers()):
        assert "<table" in result._repr_html_() and len(repr(result).splitlines()) < 20
    html = ex.Report("<i>", (ex.Finding("kind", "<script>$a$"),))._repr_html_()
    assert "<script>" not in html and "<i>" not in html and "$a$" not in html
