"""Our rules against clang and ctypes, on random structs."""

import ctypes
import random
from itertools import permutations

import pytest

from explainer import layouts

SCALARS = [
    ("u8", "unsigned char", ctypes.c_ubyte),
    ("i16", "short", ctypes.c_short),
    ("u32", "unsigned", ctypes.c_uint),
    ("i64", "long long", ctypes.c_longlong),
    ("f32", "float", ctypes.c_float),
    ("f64", "double", ctypes.c_double),
    ("bool", "_Bool", ctypes.c_bool),
    ("usize", "__SIZE_TYPE__", ctypes.c_size_t),
    ("c_long", "long", ctypes.c_long),
    ("*mut u8", "void *", ctypes.c_void_p),
]


def random_structs(seed, count):
    """Return the same structs as Rust, as C, and as ctypes classes where ctypes can express them."""
    draw, rust, c, classes = random.Random(seed), [], [], {}
    records, aligned = [], set()
    for number in range(count):
        name, kind = f"S{number}", draw.choice(["struct"] * 3 + ["union"])
        pack, align = draw.choice(
            [(None, None)] * 3 + [(draw.choice([1, 2, 4]), None), (None, 2 ** draw.randrange(7))]
        )
        # Rust forbids an over-aligned type inside a packed one.
        nested = [record for record in records[-12:] if not (pack and record[0] in aligned)]
        fields = [
            (
                f"f{i}",
                draw.choice(nested if nested and draw.random() < 0.2 else SCALARS),
                draw.choice([None, None, 1, 3]),
            )
            for i in range(draw.randint(1, 6))
        ]
        if align or any(types[0] in aligned for _, types, _ in fields):
            aligned.add(name)
        hints, attribute = "C", ""
        if pack:
            hints = f"C, packed({pack})"
        if align:
            hints, attribute = f"C, align({align})", f"__attribute__((aligned({align})))"
        body = ", ".join(f"{f}: [{types[0]}; {n}]" if n else f"{f}: {types[0]}" for f, types, n in fields)
        rust.append(f"#[repr({hints})] {kind} {name} {{ {body} }}")
        body = " ".join(f"{types[1]} {f}[{n}];" if n else f"{types[1]} {f};" for f, types, n in fields)
        declaration = f"typedef {kind} {{ {body} }} {attribute} {name};"
        c.append(f"#pragma pack(push, {pack})\n{declaration}\n#pragma pack(pop)" if pack else declaration)
        if name not in aligned:
            members = {"_fields_": [(f, types[2] * n if n else types[2]) for f, types, n in fields]}
            base = ctypes.Union if kind == "union" else ctypes.Structure
            classes[name] = type(
                name, (base,), ({"_pack_": pack, "_layout_": "ms"} if pack else {}) | members
            )
        records.append((name, name, classes.get(name)))
    return layouts.parse_rust("\n".join(rust)), "\n".join(c), classes


def numbers(layout):
    return layout.size, layout.align, [(field.name, field.offset, field.size) for field in layout.fields]


@pytest.mark.parametrize("target", layouts.TARGETS)
def test_random_structs_agree_with_clang(target):
    rust, header, _ = random_structs(target, 150)
    c = layouts.parse_c(header)
    for name in rust.names:
        assert numbers(rust.layout(name, target)) == numbers(c.layout(name, target))
    report = layouts.compare(c, rust, [target])
    assert report.ok and len(report.checked) == 150


def test_random_structs_agree_with_ctypes():
    rust, _, classes = random_structs(0, 300)
    assert len(classes) > 100
    for name, cls in classes.items():
        fields = [(field, getattr(cls, field).offset, getattr(cls, field).size) for field, _ in cls._fields_]
        assert numbers(rust.layout(name)) == (ctypes.sizeof(cls), ctypes.alignment(cls), fields)
        assert rust.layout(name).dtype.itemsize == ctypes.sizeof(cls)
        layouts.compare(cls, rust, only=name).raise_if_failed()


def test_no_order_is_smaller_than_the_smallest_and_holes_fill_the_rest():
    rust, _, _ = random_structs(1, 40)
    for layout in (rust.layout(name) for name in rust.names):
        orders = permutations(field.name for field in layout.fields)
        assert layout.reordered().size == min(layout.reordered(order).size for order in orders)
        used = {byte for field in layout.fields for byte in range(field.offset, field.end)}
        unused = [byte for hole in layout.holes for byte in range(hole.offset, hole.offset + hole.size)]
        assert sorted([*used, *unused]) == list(range(layout.size))


def test_each_hole_has_its_reason():
    layout = layouts.parse_rust("#[repr(C)] struct S { a: u8, b: u64, c: u32 }").layout(
        "S", layouts.TARGETS[0]
    )
    inner, tail = layout.holes
    assert (inner.offset, inner.size, inner.reason) == (1, 7, "b must start at a multiple of 8")
    assert (tail.offset, tail.size) == (20, 4) and tail.reason.startswith("tail padding")
    assert (layout.smallest_order, layout.reordered().size) == (("b", "c", "a"), 16)
