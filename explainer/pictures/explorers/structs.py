"""The explorer of struct layouts, which shows how field order and the target change a struct's padding."""

from functools import lru_cache

import ipywidgets

from explainer.base.report import ExplainerError, InputError, unknown_name
from explainer.base.tables import counted
from explainer.layouts import TARGETS, CSource, Layout, RustSource, catalog, parse_c_or_rust
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.explorers.explorer import Explorer, Values, compact, slider
from explainer.pictures.explorers.frames import SavedDrag
from explainer.pictures.figures.byte_map import draw_layouts

EXAMPLE = "#[repr(C)]\nstruct Sample { flag: u8, address: u64, count: u32 }"
ORDERS = ("declared", "smallest")
# While the text in the box cannot be read, this stands for it in the list of structs. Choosing it shows the error.
UNREADABLE_TEXT = "(your text)"
# How many of the pasted structs are checked for errors, and how many errors the caption lists.
MAX_CHECKED, MAX_ERRORS = 200, 3
# In a saved page, the fields of every struct can be dragged, and furthest on the target that was saved.
SAVED_DRAG = SavedDrag("field", "position", {"struct": 0, "target": 1, "order": 2}, order_axis="order")


def explore_layout(source: str = EXAMPLE, struct: str | None = None, target: str = TARGETS[0]) -> Explorer:
    """Return a byte map whose fields can be dragged into another order, with controls for the struct and target.

    It offers the catalog's structs, and those in a text box that starts with `source`. The box accepts Rust,
    and C if clang is installed.

    >>> explorer = explore_layout()
    >>> explorer.controls["order"].value = "smallest"
    >>> explorer.caption
    'Sample on x86_64-unknown-linux-gnu is 24 bytes as declared, and 16 in the order address, count, flag.'
    """
    options = list(dict.fromkeys([*TARGETS, target]))
    controls = {
        "source": ipywidgets.Textarea(source, description="your Rust or C", rows=4, **compact(820)),
        "struct": ipywidgets.Dropdown(description="struct", **compact(260)),
        "target": ipywidgets.Dropdown(options=options, value=target, description="target", **compact(260)),
        "order": ipywidgets.ToggleButtons(options=ORDERS, style={"button_width": "88px"}),
        "field": ipywidgets.Dropdown(description="move", **compact(150)),
        "position": slider("to position", 0, 0, 0),
    }
    text, structs, targets, order, moved, position = controls.values()
    dragged_orders: dict[str, list[str]] = {}  # By struct. Each is kept until an order button is pressed.
    last_chosen = struct  # It is chosen again once a typing mistake has been corrected.

    def field_names(name: str, layout: Layout, chosen_order: str | None) -> list[str]:
        declared, dragged = [field.name for field in layout.fields], dragged_orders.get(name, [])
        if layout.has_bit_fields:
            return declared
        if chosen_order == "smallest":
            return list(layout.smallest_order)
        is_dragged = chosen_order is None and sorted(dragged) == sorted(declared)
        return dragged.copy() if is_dragged else declared

    def list_structs(is_first_time: bool) -> None:
        pasted = _struct_names(text.value)
        structs.options = list(dict.fromkeys([*pasted, *catalog.names()]))
        if is_first_time and struct and struct not in structs.options and pasted != [UNREADABLE_TEXT]:
            raise unknown_name("struct", struct, structs.options)
        # After an edit, the reader wants to see a struct from the box, and not one from the catalog.
        wanted = pasted if pasted and not is_first_time else structs.options
        structs.value = last_chosen if last_chosen in wanted else structs.options[0]

    def reconcile(changed: str) -> None:
        nonlocal last_chosen
        if changed in ("", "source"):
            list_structs(is_first_time=changed == "")
        if structs.value != UNREADABLE_TEXT:
            last_chosen = structs.value
        if changed == "order" and order.value is not None:
            dragged_orders.pop(structs.value, None)
        elif structs.value in dragged_orders:
            order.value = None
        layout = _layout(text.value, structs.value, targets.value)
        names = field_names(structs.value, layout, order.value)
        declared = field_names(structs.value, layout, "declared")
        if list(moved.options) != declared:
            moved.options = declared
            moved.value = declared[0] if declared else None
            position.max = max(len(declared) - 1, 0)
        elif changed == "position" and names and names.index(moved.value) != position.value:
            names.remove(moved.value)
            names.insert(position.value, moved.value)
            dragged_orders[structs.value] = names
            order.value = None
        if order.value is None and (names == declared or layout.has_bit_fields):
            names, order.value = declared, "declared"
            dragged_orders.pop(structs.value, None)
        position.value = names.index(moved.value) if names else 0
        order.disabled = moved.disabled = position.disabled = layout.has_bit_fields

    def draw(sheet: Sheet, now: Values) -> None:
        layout = _layout(now["source"], now["struct"], now["target"])
        names = field_names(now["struct"], layout, now["order"])
        names = list(dict.fromkeys([*now.get("dragged", ()), *names]))  # A saved page gives its own order.
        sheet.caption = f"{layout.name} on {layout.target} is {counted(layout.size, 'byte')} as declared, "
        if names == field_names(now["struct"], layout, "declared"):
            draw_layouts(sheet, [layout])
            sheet.caption += f"with {layout.padding} of padding."
        else:
            reordered = layout.reordered(names)
            draw_layouts(sheet, [reordered, layout], ("Reordered", "As declared"))
            sheet.caption += f"and {reordered.size:,} in the order {', '.join(names)}."
        if layout.has_bit_fields:
            sheet.caption += " It has bit-fields, which only a compiler can place, so reorder it in the text."
        if now["struct"] in _struct_names(now["source"]):
            sheet.caption += _other_errors(now["source"], now["target"])

    return Explorer(controls, draw, ["order", "target", "struct"], reconcile, SAVED_DRAG)


@lru_cache(maxsize=4)
def _parsed(source: str) -> CSource | RustSource | ExplainerError:
    """Return the declarations in a text. An error is returned and not raised, so that it is cached too."""
    try:
        parsed = parse_c_or_rust(source)
    except ExplainerError as error:
        return error
    if not parsed.names:
        unread = "".join(f"; it has {gap.subject}" for gap in parsed.unread(TARGETS[0])[:1])
        return InputError(f"the text declares no struct to draw{unread}")
    return parsed


def _struct_names(source: str) -> list[str]:
    if not source.strip():
        return []
    parsed = _parsed(source)
    return [UNREADABLE_TEXT] if isinstance(parsed, ExplainerError) else list(parsed.names)


def _declarations(source: str) -> CSource | RustSource:
    parsed = _parsed(source)
    if isinstance(parsed, ExplainerError):
        raise parsed.with_traceback(None)
    return parsed


@lru_cache(maxsize=64)
def _layout(source: str, struct: str, target: str) -> Layout:
    if struct in _struct_names(source):
        return _declarations(source).layout(struct, target)
    return catalog.layout(struct, target)


@lru_cache(maxsize=len(TARGETS))
def _other_errors(source: str, target: str) -> str:
    """Return a sentence for each pasted struct that cannot be laid out, or else for the first unread part."""
    declarations = _declarations(source)
    errors: list[str] = []
    for name in declarations.names[:MAX_CHECKED]:
        try:
            declarations.layout(name, target)
        except InputError as error:
            errors.append(f" {name} cannot be laid out: {error}")
    errors = errors or [f" Not read: {gap.subject}" for gap in declarations.unread(target)[:1]]
    return "".join(errors[:MAX_ERRORS])
