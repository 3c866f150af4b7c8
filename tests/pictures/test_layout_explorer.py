"""The layout explorer with C in its box, with mistakes in its box, and with an order made by hand."""

import pytest

from explainer import viz

HIP = "hipResourceViewDesc"


def choose(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    return explorer.caption


def test_a_c_struct_is_drawn_and_can_be_reordered_on_any_target():
    explorer = viz.explore_layout()
    caption = choose(explorer, source="struct Vertex { char kind; long x; uint8_t id; };")
    assert caption == "Vertex on x86_64-unknown-linux-gnu is 24 bytes as declared, with 14 of padding."
    caption = choose(explorer, field="x", position=0, target="x86_64-pc-windows-msvc")
    assert caption.endswith("is 12 bytes as declared, and 8 in the order x, kind, id.")


def test_bit_fields_are_drawn_but_cannot_be_dragged():
    explorer = viz.explore_layout("struct Flags { char a; int b : 3; double c; };")
    assert "16 bytes as declared, with" in choose(explorer, order="smallest")
    assert "bit-fields" in explorer.caption and explorer.controls["position"].disabled
    assert not any(mark.live.drag for mark in explorer._sheet(800, {}).marks)
    assert "bit-fields" not in choose(explorer, struct=HIP) and not explorer.controls["position"].disabled


@pytest.mark.parametrize(
    ("text", "start", "cause"),
    [
        ("#[repr(C)] strcut Vertex { x: f32 }", "the text", "`struct` in place of `strcut`"),
        ("#[repr(C)] struct Vertex { x: u46 }", "field x", "did you mean u64?"),
        ("struct Vertex { x: u8 }", "Vertex has no repr(C)", "Add #[repr(C)]"),
        ("struct Vertex { flaot x; };", "the header", "flaot"),
        ("const N: u8 = 1;", "the text", "no struct"),
    ],
)
def test_bad_text_has_a_plain_error_and_does_not_affect_the_built_in_structs(text, start, cause):
    explorer = viz.explore_layout(struct=HIP)
    good = explorer.caption
    assert choose(explorer, source=text).startswith(start) and cause in explorer.caption
    own = explorer.controls["struct"].value
    assert choose(explorer, struct=HIP) == good and explorer.error is None
    assert cause in choose(explorer, struct=own)


def test_a_misspelt_second_struct_is_mentioned():
    explorer = viz.explore_layout("#[repr(C)] struct A { a: u8 }\n#[repr(C)] strcut B { b: u8 }")
    assert explorer.caption.startswith("A on") and "line 2: expected `struct`" in explorer.caption


def test_an_order_made_by_hand_is_kept_for_each_struct_until_a_button_is_pressed():
    explorer = viz.explore_layout()
    source = explorer.controls["source"].value
    sample = choose(explorer, field="flag", position=2)
    assert "with 4 of padding" in choose(explorer, struct=HIP)
    hip = choose(explorer, field="depth", position=0)
    assert "order address, count, flag" in sample and "order depth, format" in hip
    assert choose(explorer, struct="Sample") == sample and explorer.controls["order"].value is None
    choose(explorer, source="oops")
    assert choose(explorer, source=source) == sample
    choose(explorer, order="declared")
    assert choose(explorer, struct=HIP) == hip
    assert "with 11 of padding" in choose(explorer, struct="Sample")
