"""Whatever the data and the width, an explorer's SVG is valid and stays on its sheet, and clicks and drags work."""

import itertools
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from cases import EDGE_CASES

import explainer as ex
from explainer import datasets, viz
from explainer.pictures import measures
from explainer.pictures.drawing import lettering, still

PLANS = {name: ex.build_plan(*relations, 7) for name, relations in EDGE_CASES.items()}
PLANS |= {
    f"skewed, unit {unit}": ex.build_plan(*datasets.skewed(60, 12), unit) for unit in (1, 32, 33, 2**40)
}
PLANS["2,000 edges"] = ex.build_plan(*datasets.kronecker(8).relations(), 256)


def send_request(explorer, **request):
    explorer._handle_request(explorer._view, {"view": "test", **request}, [])
    assert explorer.error is None
    frame = explorer._view.frame
    return frame, ElementTree.fromstring(f"<svg>{frame['marks']}</svg>")


def collisions(sheet):
    """Return the pairs of texts that overlap."""
    texts = []
    for mark in (mark for mark in sheet.marks if mark.shape == "text" and mark.text.strip()):
        wide = lettering.width(mark.text, mark.size)
        anchor = {"start": 0, "end": 1}.get(mark.style.partition(" ")[0], 0.5)
        left = mark.place[0] - wide * anchor
        texts.append((left, left + wide, mark.place[1], mark.size, mark.text))
    return [
        (one[4], other[4])
        for one, other in itertools.combinations(sorted(texts), 2)
        if other[0] < one[1] - 1 and abs(one[2] - other[2]) < 0.35 * (one[3] + other[3])
    ]


def click_at_random(explorer, random):
    for width in (300, 700, 2000):
        frame, picture = send_request(explorer, width=width)
        assert not collisions(explorer._sheet(frame["width"], {}))
        for _ in range(4):
            for box in picture.iter("rect"):
                x, y, wide, tall = (float(box.get(name)) for name in ("x", "y", "width", "height"))
                assert (
                    -8 <= x <= x + wide <= frame["width"] + 8 and -2 <= y <= y + tall <= frame["height"] + 2
                )
            if targets := [node for node in picture.iter() if node.get("data-sets")]:
                target = targets[random.integers(len(targets))]
                sets, drag = json.loads(target.get("data-sets")), json.loads(target.get("data-drag", "null"))
                send_request(explorer, sets=sets)
                assert {name: explorer.controls[name].value for name in sets} == sets
                frame, picture = send_request(explorer, sets=sets, adds={drag[1]: 1} if drag else {})
        assert frame["height"] < 440


@pytest.mark.parametrize("name", PLANS)
def test_clicking_around_a_plan_keeps_every_mark_on_the_sheet(name):
    plan, random = PLANS[name], np.random.default_rng(0)
    explorers = [
        viz.explore_plan(plan),
        viz.explore_balance(plan),
        viz.explore_join(ex.run_plan(plan, "cpu")),
    ]
    for explorer in [*explorers, *([viz.explore_prefix_sum(plan)] if plan.row_count else [])]:
        click_at_random(explorer, random)


@pytest.mark.parametrize(
    "fields",
    ["", "a: (), b: u8", "a: u8, b: [u64; 900]", ",".join(f"f{n}: u{8 << n % 4}" for n in range(40))],
)
def test_dragging_around_a_struct_keeps_every_mark_on_the_sheet(fields):
    click_at_random(viz.explore_layout(f"#[repr(C)] struct S {{ {fields} }}"), np.random.default_rng(0))


def test_clicking_around_a_long_trace_keeps_every_mark_on_the_sheet():
    for launch in ex.run_plan(PLANS["skewed, unit 33"], "simulator", threads_per_block=2).launches:
        click_at_random(viz.explore_trace(launch), np.random.default_rng(0))


@pytest.mark.parametrize("count", [1, 2, 20, 32])
def test_each_round_of_the_real_scan_doubles_what_a_thread_covers(count):
    rounds = range((count - 1).bit_length() + 1)
    assert measures.scan_coverage(count) == [
        [range(max(0, t + 1 - 2**n), t + 1) for t in range(count)] for n in rounds
    ]


def test_the_still_picture_is_rendered_only_when_it_is_read(monkeypatch):
    explorer, png, rendered = viz.explore_prefix_sum([1, 2]), still.Picture.png, []
    monkeypatch.setattr(still.Picture, "png", lambda picture: rendered.append(1) or png(picture))
    first = explorer.image.value
    for unit in (1, 2, 3):
        explorer.controls["unit"].value = unit
    assert len(rendered) == 1 and explorer.image.value != first and len(rendered) == 2


def test_the_join_opens_on_a_block_that_has_a_hit():
    run = ex.run_plan(ex.build_plan(*datasets.lesson_graph().relations(), 2), "cpu")
    assert run.block_counts[:2].tolist() == [0, 1] and viz.explore_join(run).controls["block"].value == 1


def test_saving_changes_no_control_and_a_failed_save_keeps_the_old_file(tmp_path):
    explorer, changes = viz.explore_layout(), []
    explorer.controls["order"].observe(changes.append)
    explorer.save(tmp_path / "page.html")
    assert not changes
    with pytest.raises(ex.InputError, match="cannot be written"):
        explorer.save(tmp_path / "absent" / "page.html")
    explorer.controls["source"].value = "#[repr(C)] struct A { a: B }"
    before = (tmp_path / "page.html").read_bytes()
    with pytest.raises(ex.InputError, match="is not declared"):
        explorer.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_bytes() == before
