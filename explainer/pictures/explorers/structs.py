"""The explorer of struct layouts, which shows how field order and the target change a struct's padding."""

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
# How many of the pasted structs are checked for errors, and how many errors the caption lists.
MAX_CHECKED, MAX_ERRORS = 200, 3

_parsed = lru_cache(maxsize=4)(parse_rust)


def explore_layout(source: str = EXAMPLE, struct: str | None = None, target: str = TARGETS[0]) -> Explorer:
    """Return a byte map whose fields can be dragged into another order, with controls for the struct and target.

    It offers the catalog's structs, and those in a text box that starts with `source` and accepts pasted Rust.

    >>> explorer = explore_layout()
    >>> explorer.controls["order"].value = "smallest"
    >>> explorer.caption
    'Sample on x86_64-unknown-linux-gnu is 24 bytes as declared, and 16 in the order address, count, flag.'
    """
    options = list(dict.fromkeys([*TARGETS, target]))
    controls = {
        "source": ipywidgets.Textarea(source, description="your Rust", rows=4, **compact(820)),
        "struct": ipywidgets.Dropdown(description="struct", **compact(260)),
        "target": ipywidgets.Dropdown(options=options, value=target, description="target", **compact(260)),
        "order": ipywidgets.ToggleButtons(options=ORDERS, style={"button_width": "88px"}),
        "field": ipywidgets.Dropdown(description="move", **compact(150)),
        "position": slider("to position", 0, 0, 0),
    }
    text, structs, targets, order, moved, position = controls.values()
    dragged_order: list[str] = []  # It applies while neither order button is pressed.

    def field_names(layout: Layout, chosen_order: str | None) -> list[str]:
        declared = [field.name for field in layout.fields]
        if chosen_order == "smallest":
            return list(layout.smallest_order)
        is_dragged = chosen_order is None and sorted(dragged_order) == sorted(declared)
        return dragged_order.copy() if is_dragged else declared

    def reconcile(changed: str) -> None:
        if changed in ("", "source"):
            structs.options = structs.options or catalog.names()  # In case the source does not parse.
            previous, pasted = structs.value, _struct_names(text.value)
            structs.options = list(dict.fromkeys([*pasted, *catalog.names()]))
            if changed == "":
                structs.value = struct or structs.options[0]
            else:  # Keep the chosen struct, but prefer a pasted one to one from the catalog.
                structs.value = previous if previous in (pasted or structs.options) else structs.options[0]
        layout = _layout(text.value, structs.value, targets.value)
        names, declared = field_names(layout, order.value), field_names(layout, "declared")
        if list(moved.options) != declared:
            moved.options = declared
            moved.value = declared[0] if declared else None
            position.max = max(len(declared) - 1, 0)
        elif changed == "position" and names and names.index(moved.value) != position.value:
            names.remove(moved.value)
            names.insert(position.value, moved.value)
            dragged_order[:] = names
            order.value = None
        if order.value is None and names == declared:
            order.value = "declared"
        position.value = names.index(moved.value) if names else 0

    def draw(sheet: Sheet, now: Values) -> None:
        layout = _layout(now["source"], now["struct"], now["target"])
        names = field_names(layout, now["order"])
        reordered = layout.reordered(names)
        sheet.caption = f"{layout.name} on {layout.target} is {counted(layout.size, 'byte')} as declared, "
        if reordered == layout:
            draw_layouts(sheet, [layout])
            sheet.caption += f"with {layout.padding} of padding."
        else:
            draw_layouts(sheet, [reordered, layout], ("Reordered", "As declared"))
            sheet.caption += f"and {reordered.size:,} in the order {', '.join(names)}."
        sheet.caption += _errors(now["source"], now["target"])

    return Explorer(controls, draw, ["order", "target", "struct"], reconcile)


def _struct_names(source: str) -> list[str]:
    return list(_parsed(source).names) if source.strip() else []


@lru_cache(maxsize=4)
def _layout(source: str, struct: str, target: str) -> Layout:
    if struct in _struct_names(source):
        return _parsed(source).layout(struct, target)
    return catalog.layout(struct, target)


@lru_cache(maxsize=len(TARGETS))
def _errors(source: str, target: str) -> str:
    """Return a sentence for each pasted struct that cannot be laid out."""
    errors: list[str] = []
    for name in _struct_names(source)[:MAX_CHECKED]:
        try:
            _parsed(source).layout(name, target)
        except InputError as error:
            errors.append(f" {name} cannot be laid out: {error}")
    return "".join(errors[:MAX_ERRORS])
