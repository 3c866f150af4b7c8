"""The explorer of struct layouts."""

from collections.abc import Iterator
from itertools import islice

import ipywidgets

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts import TARGETS, Layout, catalog, parse_rust
from explainer.pictures.explorers.explorer import WIDE, Explorer, slider
from explainer.pictures.figures.byte_map import plot_layout
from explainer.pictures.figures.canvas import Scene

EXAMPLE = "#[repr(C)]\nstruct Sample { flag: u8, address: u64, count: u32 }"
ORDERS = ("declared", "smallest")
# Of the structs that are pasted and not shown.
MAX_TRIED, MAX_FAULTS = 200, 3


def explore_layout(source: str = EXAMPLE, struct: str | None = None, target: str = TARGETS[0]) -> Explorer:
    """Return controls for the struct, the target and the field order, over a byte map.

    The structs are the catalog's and those in a text box, which starts with `source` and takes pasted Rust.

    >>> explorer = explore_layout()
    >>> explorer.controls["order"].value = "smallest"
    >>> explorer.caption
    'Sample on x86_64-unknown-linux-gnu is 24 bytes as declared, and 16 in the order address, count, flag.'
    """
    text = ipywidgets.Textarea(source, description="your Rust", rows=2, layout={"width": "845px"})
    structs = ipywidgets.Dropdown(description="struct", layout=WIDE)
    targets = ipywidgets.Dropdown(
        options=list(dict.fromkeys([*TARGETS, target])), value=target, description="target", layout=WIDE
    )
    order = ipywidgets.ToggleButtons(options=ORDERS, style={"button_width": "90px"})
    moved = ipywidgets.Dropdown(description="move", layout={"width": "280px"})
    position = slider("to place", 0, 0, 0, is_live=False)
    position.layout.width = "330px"
    names: list[str] = []
    smallest: list[str] = []
    own: list[str] = []

    def faults() -> Iterator[str]:
        pasted = parse_rust(text.value) if own else None
        for name in own[:MAX_TRIED]:
            try:
                if pasted:
                    pasted.layout(name, targets.value)
            except InputError as error:
                yield f" {name} cannot be laid out: {error}"

    def declared() -> Layout:
        pasted = parse_rust(text.value) if text.value.strip() else None
        if pasted and structs.value in pasted.names:
            return pasted.layout(structs.value, targets.value)
        return catalog.layout(structs.value, targets.value)

    def reconcile(changed: str) -> None:
        if changed in ("", "source"):
            structs.options = structs.options or catalog.names()  # These are on offer if the text is faulty.
            wanted = structs.value if changed else struct
            own[:] = parse_rust(text.value).names if text.value.strip() else ()
            structs.options = list(dict.fromkeys([*own, *catalog.names()]))
            is_kept = wanted in own or (wanted and not (changed and own))
            structs.value = (
                wanted if is_kept and (wanted in structs.options or not changed) else structs.options[0]
            )
        layout = declared()
        fields = [field.name for field in layout.fields]
        is_automatic = changed == "target" and names == smallest and order.value == "smallest"
        smallest[:] = layout.smallest_order
        if changed not in ("field", "position", "target") or is_automatic or sorted(names) != sorted(fields):
            names[:] = layout.smallest_order if order.value == "smallest" else fields
            moved.options = fields
            moved.value, position.max = next(iter(fields), None), max(len(fields) - 1, 0)
        elif changed == "position" and names:
            names.remove(moved.value)
            names.insert(position.value, moved.value)
        position.value = names.index(moved.value) if names else 0

    def draw() -> Scene:
        layout = declared()
        other = layout.reordered(names)
        caption = f"{layout.name} on {layout.target} is {counted(layout.size, 'byte')} as declared"
        others = "".join(islice(faults(), MAX_FAULTS))
        if other == layout:
            return Scene(plot_layout(layout), lambda: f"{caption}, with {layout.padding} of padding.{others}")
        figure = plot_layout(layout, other, titles=("As declared", "Reordered"))
        return Scene(
            figure, lambda: f"{caption}, and {other.size:,} in the order {', '.join(names)}.{others}"
        )

    controls = {
        "source": text,
        "struct": structs,
        "target": targets,
        "order": order,
        "field": moved,
        "position": position,
    }
    return Explorer(controls, draw, lambda scene: scene.light(), reconcile=reconcile)
