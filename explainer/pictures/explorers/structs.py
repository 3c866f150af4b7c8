"""The explorer of struct layouts."""

from functools import lru_cache

import ipywidgets

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts import TARGETS, Layout, catalog, parse_rust
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.explorers.explorer import Explorer, Values, compact, slider
from explainer.pictures.figures.byte_map import draw_layouts

EXAMPLE = "#[repr(C)]\nstruct Sample { flag: u8, address: u64, count: u32 }"
ORDERS = ("declared", "smallest")
# Of the structs that are pasted and not shown.
MAX_TRIED, MAX_FAULTS = 200, 3

_parsed = lru_cache(maxsize=4)(parse_rust)


def explore_layout(source: str = EXAMPLE, struct: str | None = None, target: str = TARGETS[0]) -> Explorer:
    """Return a byte map whose fields can be dragged into another order, with controls for the struct and target.

    The structs are the catalog's and those in a text box, which starts with `source` and takes pasted Rust.

    >>> explorer = explore_layout()
    >>> explorer.controls["order"].value = "smallest"
    >>> explorer.caption
    'Sample on x86_64-unknown-linux-gnu is 24 bytes as declared, and 16 in the order address, count, flag.'
    """
    text = ipywidgets.Textarea(source, description="your Rust", rows=4, **compact(820))
    structs = ipywidgets.Dropdown(description="struct", **compact(260))
    options = list(dict.fromkeys([*TARGETS, target]))
    targets = ipywidgets.Dropdown(options=options, value=target, description="target", **compact(260))
    order = ipywidgets.ToggleButtons(options=ORDERS, style={"button_width": "88px"})
    moved, position = ipywidgets.Dropdown(description="move", **compact(150)), slider("to place", 0, 0, 0)
    by_hand: list[str] = []  # The order while neither of the buttons is down.

    def names_in(layout: Layout, chosen: str | None) -> list[str]:
        fields = [field.name for field in layout.fields]
        if chosen == "smallest":
            return list(layout.smallest_order)
        return by_hand[:] if chosen is None and sorted(by_hand) == sorted(fields) else fields

    def reconcile(changed: str) -> None:
        if changed in ("", "source"):
            structs.options = structs.options or catalog.names()  # These are on offer if the text is faulty.
            wanted, own = structs.value if changed else struct, _own(text.value)
            structs.options = list(dict.fromkeys([*own, *catalog.names()]))
            is_kept = wanted in own or (wanted and not (changed and own))
            is_offered = wanted in structs.options or not changed
            structs.value = wanted if is_kept and is_offered else structs.options[0]
        layout = _declared(text.value, structs.value, targets.value)
        names, fields = names_in(layout, order.value), names_in(layout, "declared")
        if list(moved.options) != fields:
            moved.options = fields
            moved.value, position.max = next(iter(fields), None), max(len(fields) - 1, 0)
        elif changed == "position" and names and names.index(moved.value) != position.value:
            names.remove(moved.value)
            names.insert(position.value, moved.value)
            by_hand[:], order.value = names, None
        if order.value is None and names == fields:
            order.value = "declared"
        position.value = names.index(moved.value) if names else 0

    def draw(sheet: Sheet, now: Values) -> None:
        layout = _declared(now["source"], now["struct"], now["target"])
        other = layout.reordered(names := names_in(layout, now["order"]))
        if other == layout:
            draw_layouts(sheet, [layout], (), None)
            ending = f"with {layout.padding} of padding"
        else:
            draw_layouts(sheet, [other, layout], ("Reordered", "As declared"), None)
            ending = f"and {other.size:,} in the order {', '.join(names)}"
        size, faults = counted(layout.size, "byte"), _faults(now["source"], now["target"])
        sheet.caption = f"{layout.name} on {layout.target} is {size} as declared, {ending}.{faults}"

    controls = {"source": text, "struct": structs, "target": targets, "order": order}
    return Explorer(
        controls | {"field": moved, "position": position}, draw, ["order", "target", "struct"], reconcile
    )


def _own(source: str) -> list[str]:
    return list(_parsed(source).names) if source.strip() else []


@lru_cache(maxsize=4)
def _declared(source: str, struct: str, target: str) -> Layout:
    return (
        _parsed(source).layout(struct, target) if struct in _own(source) else catalog.layout(struct, target)
    )


@lru_cache(maxsize=len(TARGETS))
def _faults(source: str, target: str) -> str:
    faults: list[str] = []
    for name in _own(source)[:MAX_TRIED]:
        try:
            _parsed(source).layout(name, target)
        except InputError as error:
            faults.append(f" {name} cannot be laid out: {error}")
    return "".join(faults[:MAX_FAULTS])
