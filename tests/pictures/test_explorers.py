"""Move every control, and compare what is shown with the plan's own numbers."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import explainer as ex
from explainer import datasets, viz
from explainer.layouts import TARGETS, catalog
from explainer.pictures.explorers import joins
from explainer.pictures.figures.output import PHASES

PLAN = ex.build_plan(*datasets.lesson_graph().relations(), 8)


@pytest.fixture(scope="module")
def run():
    return ex.run_plan(PLAN, "simulator", threads_per_block=4)


def move(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    assert explorer.error is None
    return explorer._view.frame["marks"]


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


@pytest.mark.parametrize("unit", [1, 8, 25])
def test_every_item_is_shown_with_its_row_and_candidate(unit, run):
    explorer, pictures = viz.explore_plan(PLAN), set()
    for block in map(run.block, range(4)):
        for item, row, z, hit in zip(*block, strict=True):
            pictures.add(move(explorer, unit=unit, item=int(item)))
            place = f"block {item // unit}. It is at offset {PLAN.locate(item)[1]} in row {row},"
            assert place in explorer.caption
            x, y = list(PLAN.xy)[row]
            in_yz, in_xz = list(PLAN.yz.col0).count(y), list(PLAN.xz.col0).count(x)
            source = f"{PLAN.labels[y]} in yz" if in_yz <= in_xz else f"{PLAN.labels[x]} in xz"
            assert f"Its candidate {PLAN.labels[z]} comes from the range of {source}." in explorer.caption
            assert explorer.caption.endswith(f"it is a {'hit' if hit else 'miss'}.")
    assert len(pictures) == 25


def test_skew_makes_a_new_plan_and_keeps_the_item_in_it():
    items, balance = viz.explore_plan(), viz.explore_balance()
    for skew in (2, 0):
        plan = ex.build_plan(*datasets.skewed(joins.GENERATED_ROWS, joins.GENERATED_KEYS, skew), 5)
        move(items, skew=skew, unit=5, item=10**6), move(balance, skew=skew, unit=5)
        assert items.caption.startswith(
            f"Selected: Item {plan.total_work - 1} is in block {plan.block_count - 1}."
        )
        assert f"{plan.work.max() / plan.work.mean():.1f} times the average row" in balance.caption
    move(balance, block=10**6)
    assert (
        f"to {plan.total_work - 1}, from row" in balance.caption
        or f"item {plan.total_work - 1}," in balance.caption
    )


def test_play_walks_every_block_and_phase(run):
    explorer, pictures = viz.explore_join(run), set()
    for step in range(16):
        pictures.add(move(explorer, play=step))
        block, phase = explorer.controls["block"].value, explorer.controls["phase"].value
        assert (block, phase) == (step // 4, PHASES[step % 4])
        expected = {
            "count": f"[{block}] = {run.block_counts[block]}.",
            "scan": f"[{block}] = {run.block_offsets[block]}.",
        }
        assert expected.get(phase, f"Block {block} ") in explorer.caption
    assert len(pictures) == 16
    move(explorer, block=1, phase="scan")
    assert explorer.controls["play"].value == 6


def test_a_redrawn_step_is_the_picture_that_a_new_figure_gives(run):
    explorer = viz.explore_join(run)
    image = explorer.image
    for block in (3, 2):
        move(explorer, block=block)
        assert np.array_equal(pixels(image.value), pixels(viz.plot_block_output(run, block)._repr_png_()))


def test_the_trace_highlights_each_step_of_the_chosen_thread(run):
    launch = next(launch for launch in run.launches if launch.kernel == "count_hits")
    explorer = viz.explore_trace(launch)
    move(explorer, step=10**6)
    for block, thread in ((3, 2), (1, 1)):
        events = launch.trace.of_thread(block, thread)
        pictures = set()
        for step, event in enumerate(events):
            pictures.add(move(explorer, block=block, thread=thread, step=step))
            for part in (event.who, event.element, event.location.with_code()):
                assert part in explorer.caption
        assert len(pictures) == len(events) == explorer.controls["step"].max + 1


def test_the_layout_follows_struct_target_and_order():
    explorer = viz.explore_layout()
    move(explorer, field="flag", position=2)
    assert explorer.caption.endswith("16 in the order address, count, flag.")
    move(explorer, field="count", position=0)
    assert explorer.caption.endswith("24 in the order count, address, flag.")
    for name, target in zip(catalog.names()[:4] * 3, TARGETS, strict=False):
        move(explorer, struct=name, target=target, order="smallest")
        assert f"{name} on {target} is {catalog.layout(name, target).size} bytes" in explorer.caption


def test_an_error_shows_in_place_as_text_and_clears():
    explorer = viz.explore_layout()
    for source, message in (
        ("#[repr(C)] struct A { a: B<i> }", "is not declared"),
        ("<img src=x>", "declares no"),
    ):
        explorer.controls["source"].value = source
        assert isinstance(explorer.error, ex.InputError) and message in explorer.caption
        assert explorer.image.layout.display == "none" and explorer._view.frame["marks"] == ""
    move(explorer, source="#[repr(C)] struct Mine { a: u16, b: u16 }")
    assert "Mine" in explorer.caption and explorer.image.layout.display is None


def test_an_internal_error_is_shown_and_raised(monkeypatch):
    explorer = viz.explore_plan(PLAN)
    monkeypatch.setattr(joins, "draw_items", None)
    with pytest.raises(TypeError):
        explorer.controls["unit"].value = 2
    assert explorer.caption.startswith("TypeError")


def test_empty_and_large_data_work_and_explorers_share_nothing():
    for plan in (ex.build_plan([], [], []), ex.build_plan(*datasets.kronecker(10).relations())):
        move(viz.explore_plan(plan), item=10**9)
        move(viz.explore_balance(plan), unit=7)
        move(viz.explore_join(ex.run_plan(plan, "cpu")), block=10**9, phase="count")
    move(viz.explore_trace(ex.simulate(lambda: None, 1, 1)), step=1)
    first, second = viz.explore_plan(PLAN), viz.explore_plan(PLAN)
    assert move(first, item=5) != move(second)
    assert {"image/png", "text/plain"} < set(first._repr_mimebundle_()[0])


def test_on_colab_the_output_names_the_widget_manager_that_can_render_it(monkeypatch):
    colab = SimpleNamespace(
        enable_custom_widget_manager=lambda: None, _widgets=SimpleNamespace(_installed_url="manager.js")
    )
    explorer = viz.explore_prefix_sum([1, 2])
    assert DisplayFormatter().format(explorer)[1] == {}
    monkeypatch.setitem(sys.modules, "google.colab.output", colab)
    data, metadata = DisplayFormatter().format(explorer)
    widget = "application/vnd.jupyter.widget-view+json"
    assert data[widget]["model_id"] == explorer.model_id
    assert metadata[widget] == {"colab": {"custom_widget_manager": {"url": "manager.js"}}}


def test_the_prefix_explorer_follows_each_control():
    explorer = viz.explore_prefix_sum([3, 0, 0, 9, 1])
    for name, value, expected in (
        ("item", 3, "item 3 is at offset 0 in row 3. It is in block 0"),
        ("row", 1, "0 3 3 3 12 13."),
        ("work", 2, "0 3 5 5 14 15. That makes 15 items in 4 blocks of 4."),
        ("unit", 2, "item 3 is at offset 0 in row 1. It is in block 1"),
        ("round", 1, "round 1 of 3, each thread adds the sum that is 1 place to its left"),
    ):
        before, explorer.controls[name].value = explorer.image.value, value
        assert expected in explorer.caption and explorer.image.value != before
    assert "0 items" in viz.explore_prefix_sum([0]).caption
    assert "first 32 of 99" in viz.explore_prefix_sum([10**9] * 99).caption
    for bad in ([], [-1], [0.5], "12"):
        with pytest.raises(ex.InputError):
            viz.explore_prefix_sum(bad)


def test_the_layout_explorer_keeps_its_struct_and_order_and_lists_errors_in_other_structs():
    source = "#[repr(C)] struct A { a: u8 }\n#[repr(C)] struct B { x: u8, y: u64, z: u8 }"
    explorer = viz.explore_layout(source, "B")
    explorer.controls["source"].value = source.replace("a: u8", "a: Unknown")
    assert explorer.caption.startswith("B on") and "A cannot be laid out" in explorer.caption
    explorer.controls["position"].value = 1
    explorer.controls["target"].value = "i686-unknown-linux-gnu"
    assert "12 in the order y, x, z" in explorer.caption
