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


LESSON = ex.build_plan(*datasets.lesson_graph().relations(), 8)


def test_a_click_on_any_round_of_the_scan_shows_that_round():
    explorer = viz.explore_prefix_sum(LESSON)
    for tag, caption in (
        ("sum3.7", "In round 3 of 5"),  # A sum.
        ("round1", "In round 1 of 5"),  # A label.
        ("round4", "In round 4 of 5"),  # A round that is not shown yet.
        ("round6", "The prefix sum is 0 2 2 4"),
    ):
        _, picture = send_request(explorer)
        send_request(explorer, sets=json.loads(picture.find(f"*[@data-tags='{tag}']").get("data-sets")))
        assert explorer.caption.startswith(caption)


@pytest.mark.parametrize("unit", [1, 2, 8])
def test_the_handles_of_the_cuts_cover_no_text(unit):
    marks = viz.explore_prefix_sum(LESSON)._sheet(960, {"unit": unit}).marks
    handles = [mark.place for mark in marks if mark.live.tags.startswith("cut")]
    assert len(handles) == LESSON.total_work // unit
    for text in (mark for mark in marks if mark.shape == "text"):
        top, bottom = text.place[1] - text.size / 2, text.place[1] + text.size / 2
        assert all(bottom < handle.y or top > handle.y + handle.height for handle in handles)


def test_the_labels_of_25_long_names_leave_most_of_the_graph_visible():
    edges = [(f"Person {a}", f"Person {(a + step) % 25}") for a in range(25) for step in (1, 2, 7)]
    marks = viz.explore_plan(ex.build_plan(*ex.Graph(edges).relations(), 8))._sheet(960, {}).marks
    nodes = [mark for mark in marks if mark.live.tags.startswith("node")]
    assert {node.live.tip for node in nodes} == {f"Person {number}" for number in range(25)}
    assert max(node.place.width for node in nodes) < 25


def test_the_note_under_the_graph_describes_what_is_pointed_at():
    _, picture = send_request(viz.explore_join(ex.run_plan(LESSON, "cpu")))

    def notes_while_pointing_at(tag):
        marks = (
            node for node in picture if tag in node.get("data-tags", "").split() and node.get("data-tip")
        )
        lit = set(next(marks).get("data-lights").split()) if tag else set()
        visible = [
            layer
            for layer in picture.findall("g")
            if (layer.get("class") == "shown") == bool(lit & set(layer.get("data-tags", "").split()))
        ]
        return [text.text for layer in visible for text in layer.iter("text")]

    assert notes_while_pointing_at(None) == ["block 0: 2 triangles"]
    assert notes_while_pointing_at("hit13") == ["block 1: triangle (D, E, F)"]
    assert notes_while_pointing_at("block1") == ["block 1: 5 triangles"]
