import ctypes
import json
import re

import numpy as np
import pytest
from cases import DATA, ROOT

import explainer as ex
from explainer.layouts import TARGETS, compare, host_target, parse_c, parse_rust
from explainer.layouts.sources import LayoutSource

LINUX = TARGETS[0]
WINDOWS = {target for target in TARGETS if "windows" in target}
SHORT_LONG = WINDOWS | {t for t in TARGETS if t.startswith(("i686", "armv7", "wasm32"))}
MISMATCHES = {
    "bitfields_as_words": (TARGETS, "share their storage"),
    "bool_width": (TARGETS, "A bool is one byte"),
    "long_width": (SHORT_LONG, "C's long"),
    "macro_array_length": (TARGETS, "array lengths differ"),
    "missing_fields": (TARGETS, "Rust lacks this field"),
    "msvc_bitfield_unit": (WINDOWS, "storage unit"),
    "no_repr_c": (TARGETS, "no repr(C)"),
    "vector_alignment": (TARGETS, "align(16)"),
}


@pytest.mark.parametrize("name", MISMATCHES)
def test_each_real_bug_is_caught_where_it_is_wrong_and_only_there(name):
    folder, (wrong, cause) = DATA / "mismatches", MISMATCHES[name]
    c, rust = parse_c((folder / f"{name}.h").read_text()), parse_rust((folder / f"{name}.rs").read_text())
    report = compare(c, rust, TARGETS)
    assert {target for finding in report.findings for target in finding.targets} == set(wrong)
    assert cause in report.findings[0].message
    measured = json.loads((folder / "measured.json").read_text())[name]
    for target, sides in measured["targets"].items():
        layout = c.layout(measured["struct"], target)
        offsets = {field.name: field.offset for field in layout.fields if not field.bits}
        assert {"size": layout.size, "align": layout.align, "offsets": offsets} == sides["c"]


def check(c_fields, rust_fields, rust_more=""):
    rust = f"#[repr(C)] struct S {{ {rust_fields} }} {rust_more}"
    return compare(parse_c(f"struct S {{ {c_fields} }};"), parse_rust(rust), LINUX)


@pytest.mark.parametrize(
    "sides",
    [
        (
            "int sType; void *pNext; int type, MSize;",
            "s_type: u32, p_next: *mut u8, ty: i32, m_size: u32, _m: PhantomData<u8>",
        ),
        ("int type, was;", "type_: i32, renamed: i32"),
        (
            "unsigned a:3, b:9; int c;",
            "_bitfield_align_1: [u16; 0], _bitfield_1: [u8; 2], __bindgen_padding_0: u16, c: i32",
        ),
        ("unsigned index:24, mask:8;", "index_and_mask: u32"),
        ("unsigned flags:8, rest:24;", "flags: u32"),
        (
            "int n; union { int i; float f; };",
            "n: i32, __bindgen_anon_1: U",
            "#[repr(C)] union U { i: i32, f: f32 }",
        ),
        ("int n; union { int i; float f; };", "n: i32, value: U", "#[repr(C)] union U { i: i32, f: f32 }"),
        ("int a; double b;", "_bindgen_opaque_blob: [u64; 2]"),
        ("struct { int a, b; } in;", "r#in: B", "#[repr(C)] struct B { _bindgen_opaque_blob: [u32; 2] }"),
        ("float m[3][4]; void *handle;", "m: [f32; 12], handle: H", "#[repr(C)] struct H { raw: u64 }"),
        ("int n; double rest[];", "n: i32, rest: [f64; 0]"),
    ],
    ids=lambda sides: sides[0],
)
def test_what_only_looks_different_passes(sides):
    check(*sides).raise_if_failed()


@pytest.mark.parametrize(
    ("kind", "field", "sides"),
    [
        ("field-order", "width", ("int width, height;", "height: i32, width: i32")),
        (
            "field-order",
            "p.x",
            ("struct { int x, y; } p[2];", "p: [P; 2]", "#[repr(C)] struct P { y: i32, x: i32 }"),
        ),
        (
            "field-size",
            "b",
            ("union { long a; int b; };", "Anonymous: U", "#[repr(C)] union U { a: i64, b: i16 }"),
        ),
        ("field-size", "a", ("char a; long b;", "a: u32, b: i64")),
        ("field-size", "n", ("int n, m;", "count: i64, other: i32")),
        ("field-type", "name", ("char name[8];", "name: *const i8")),
        (
            "field-type",
            "u",
            ("union { int a; float b; } u;", "u: U", "#[repr(C)] struct U { a: i32, b: f32 }"),
        ),
        ("field-type", "a", ("float a;", "a: u32")),
        ("field-type", "m", ("float m[3][4];", "m: [[f32; 3]; 4]")),
        ("missing-field", "b", ("long a; int c, b;", "a: i64, c: i32")),
        ("extra-field", "b", ("long a; int c;", "a: i64, c: i32, b: i32")),
        ("bit-field", "b", ("unsigned a:8, b:8;", "_bitfield_align_1: [u32; 0], _bitfield_1: [u8; 1]")),
        ("field-offset", "b", ("char a; int b __attribute__((packed));", "a: u8, b: i32")),
        ("no-repr-c", None, ("int a;", "a: E", "enum E { A, B }")),
    ],
    ids=str,
)
def test_the_first_finding_is_the_cause(kind, field, sides):
    finding = check(*sides).findings[0]
    assert (finding.kind, finding.field) == (kind, field)


def test_structs_are_paired_by_any_name_and_the_rest_is_listed():
    c = parse_c(
        "typedef struct A_st { int a; } A; struct VkB { int b; }; struct C { int c; }; struct D { int d; };"
    )
    rust = parse_rust(
        "".join(f"#[repr(C)] struct {name} {{ x: i32 }}" for name in "ABZ") + "#[repr(C)] struct D { d: Huh }"
    )
    report = compare(c, rust)
    assert report.checked == ("A", "VkB") and report.not_checked[1:] == ("C (only in C)", "Z (only in Rust)")
    assert "Huh is not declared" in report.not_checked[0]
    assert compare(c, rust, names={"C": "Z"}, ignore=["A*", "B"]).checked == ("C",)
    for options, message in (
        ({"only": "D"}, "nothing was compared"),
        ({"only": "E"}, "neither side"),
        ({"targets": []}, "empty"),
    ):
        with pytest.raises(ex.InputError, match=message):
            compare(c, rust, **options)


def test_ctypes_and_numpy_may_be_one_side():
    class Pair(ctypes.Structure):
        _fields_ = (("a", ctypes.c_uint, 3), ("b", ctypes.c_uint, 9), ("c", ctypes.c_double))

    assert compare(parse_c("struct Pair { unsigned a:3, b:9; double c; };"), Pair).ok
    c = parse_c("struct Pair { unsigned a:4, b:9; double c; }; struct Plain { char a; int b[2]; };")
    assert compare(c, Pair).findings[0].kind == "bit-field"
    with pytest.raises(ex.InputError, match="this machine"):
        compare(c, Pair, next(target for target in TARGETS if target != host_target()))
    fields = [("a", "i1"), ("b", "i4", 2)]
    assert compare(c, np.dtype(fields, align=True), only="Plain").ok
    assert "packed" in compare(c, np.dtype(fields), only="Plain").findings[0].message


def test_a_short_report_does_not_claim_to_be_shortened_whatever_its_words():
    c = parse_c("struct S { _Alignas(8) int a; union { int b; } u; };")
    report = compare(c, parse_rust("#[repr(C)] struct S { a: i32, u: [u8; 4] }"), LINUX)
    assert "…" in repr(report) and "--json" not in repr(report)


def test_any_class_with_the_source_protocol_can_be_one_side():
    class Registers(LayoutSource):
        language = "the datasheet"

        def struct_names(self, target):
            return [("S",)]

        def layout(self, name, target):
            return parse_rust("#[repr(C)] struct S { a: f32 }").layout(name, target)

        def functions(self, target):
            return []

    (finding,) = compare(parse_c("struct S { int a; };"), Registers()).findings
    assert finding.kind == "field-type" and "in the datasheet" in finding.message


def test_the_example_in_the_readme_gives_the_finding_that_it_shows():
    readme = (ROOT / "explainer/layouts/README.md").read_text()
    example, shown = re.findall(r"```\w*\n(.*?)```", readme, re.DOTALL)[:2]
    variables = {}
    exec(example, variables)
    assert shown.strip() == str(variables["report"].findings[0])
