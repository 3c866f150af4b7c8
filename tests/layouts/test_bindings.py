"""An "ok" from compare means that the binding is right, and says how much of it was checked."""

import ctypes
import enum
import tomllib
from types import ModuleType

import numpy as np
import pytest
from cases import DATA

import explainer as ex
from explainer.cli import main
from explainer.layouts import TARGETS, compare, host_target, parse_c, parse_rust
from explainer.layouts.python import PythonSource

LINUX = TARGETS[0]
MISSED = tomllib.loads((DATA / "missed.toml").read_text())
FINE = "struct Fine { int a; };", "#[repr(C)] struct Fine { a: i32 }"


def check(c, rust, **options):
    return compare(parse_c(f"{FINE[0]}\n{c}"), parse_rust(f"{FINE[1]}\n{rust}"), LINUX, **options)


@pytest.mark.parametrize("case", MISSED["binding"], ids=lambda case: case["name"])
def test_a_binding_from_a_bug_report_gets_its_verdict(case, tmp_path, capsys):
    binding = {"lib.rs": case["rust"]} if "rust" in case else {"binding.py": case["python"]}
    for name, text in {"api.h": case["c"], **binding, **case.get("files", {})}.items():
        (tmp_path / name).write_text(text)
    paths = (str(tmp_path / name) for name in ("api.h", *binding))
    status = main(["compare", *paths, "--target", LINUX, *case.get("args", [])])
    assert status in case["exit"] and case.get("says", "") in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("c", "rust", "outcome"),
    [
        ("long n; int a, alignment;", "n: i64, a: i32", "missing-field"),
        ("float padding;", "padding: i32", "field-type"),
        ("long n; int a;", "n: i64, a: i32, _pad: [u8; 4]", "ok"),
        ("int reserved[2];", "_reserved: [i32; 2]", "ok"),
        ("int a, flags;", "a: i32, _pad: [u8; 4]", "not-checked"),
        ("struct { int x, y; } p; int a;", "p: [u8; 8], a: i32", "not-checked"),
        ("int a; float v[2];", "a: i32, v: [u8; 8]", "field-type"),
        ("long a; char name[8];", "a: i64, name: f64", "field-type"),
        ("int m[2][3][4];", "m: [[i32; 4]; 6]", "field-type"),
        ("struct Fine m[2][3];", "m: [[Fine; 2]; 3]", "field-type"),
        ("long n; short d[];", "n: i64, d: Flexible<i32>", "field-type"),
        ("long n; struct Fine d[];", "n: i64, d: Flexible<Fine>", "ok"),
        ("long n; int d[][2];", "n: i64, d: [[i32; 3]; 0]", "field-type"),
        ("struct One { long n; } *p;", "p: One", "field-type"),
        ("struct One { long n; } p;", "p: *mut One", "field-type"),
        ("void *p[2];", "p: [usize; 2]", "ok"),
    ],
)
def test_a_field_fails_or_passes_or_is_named_as_unchecked(c, rust, outcome):
    others = "#[repr(C)] struct One { n: i64 } #[repr(C)] struct Flexible<T>(PhantomData<T>, [T; 0]);"
    sides = f"struct S {{ {c} }};", f"#[repr(C)] struct S {{ {rust} }} {others}"
    assert [*(finding.kind for finding in check(*sides, strict=True).findings), "ok"][0] == outcome


HEADER = """
#include <stdint.h>
typedef enum step_e { STEP_LOAD, STEP_SCALE = 4, STEP_STORE, STEP_NEWER } step;
enum { LONE = 'a' };
#define BASE 2
#define ACCESS_WRITE (1u << BASE)
#define NONE (~0u)
#define NAME "text"
#define HALF 0.5
static const long LIMIT = sizeof(long);
"""
VALUES = [
    "#[repr(u32)] enum step_e { STEP_LOAD = 0, STEP_SCALE = 4, STEP_STORE = @5 }",
    "enum Step { Load, Scale = @4, Store }",
    "type step = u32; const step_STEP_STORE: step = @5;",
    "#[repr(transparent)] struct Step(i32); impl Step { const STORE: Self = Self(@5); }",
    "#[repr(transparent)] struct step(u32); impl step { const STEP_STORE: step = step(@5); }",
    "mod step_e { pub type Type = u32; pub const STEP_STORE: Type = @5; }",
    "bitflags! { #[repr(C)] struct Access: u8 { const X = 2; const WRITE = Self::X.bits() << @1; } }",
    "bitflags::bitflags! { struct AccessFlags: u32 { const WRITE = @4; } }",
    "mod consts { pub const LONE: u8 = b'a' - 1 + @1; }",
    'const NONE: i32 = -@1; const NAME: &str = "text"; const HALF: f32 = 0.5;',
    "const LIMIT: usize = @8; const INT_FAST16_MAX: i64 = i64::MAX;",
]


@pytest.mark.parametrize("rust", VALUES)
def test_a_value_is_compared_in_each_form(rust):
    right = check(HEADER, rust.replace("@", ""), strict=True)
    assert right.ok and "0 values" not in right.title
    assert check(HEADER, rust.replace("@", "1 + ")).findings[0].kind == "value"


def test_an_enum_is_paired_through_a_field_and_a_newer_variant_is_a_note():
    sides = (
        f"{HEADER} struct S {{ step s; }};",
        "#[repr(C)] struct S { s: Phase } #[repr(C)] enum Phase { Load, Scale = 4 }",
    )
    report = check(*sides, strict=True)
    assert report.ok and "STEP_STORE STEP_NEWER (only in C" in report.not_checked[0]
    assert "STEP_SCALE" in check(sides[0], sides[1].replace(" = 4", "")).findings[0].message


@pytest.mark.parametrize(
    ("rust", "said"),
    [
        ("const HALF: u32 = 0;", "not an integer"),
        ("const BASE: u32 = other::BASE;", "not declared"),
        ("#[repr(C)] struct S { _unused: [u8; 0] }", "opaque"),
        ("handle!(H);", "the macro handle! on line 2"),
        ("#[bitfield] #[repr(C)] struct S { a: i32 }", "attribute macro"),
        ("mod elsewhere;", "mod elsewhere"),
        ("\nconst X u8 = 1;", "line 3: expected `:` after `X`"),
    ],
)
def test_a_gap_is_counted_and_fails_only_under_strict(rust, said):
    loose, strict = (check(HEADER + "struct S { int a; };", rust, strict=flag) for flag in (False, True))
    headline = repr(loose).splitlines()[0]
    assert (
        loose.ok
        and "could not be" in headline
        and "ok as far as checked" in headline
        and "Out of scope: statics" in repr(loose)
    )
    assert said in strict.findings[0].message


def test_every_struct_named_by_only_must_be_compared():
    for rust in ("", "#[repr(C)] struct S { a: Unknown }"):
        with pytest.raises(ex.InputError, match="nothing was compared"):
            check("struct S { int a; };", rust, only=["Fine", "S"])


def test_a_crates_files_are_followed_but_not_out_of_it(tmp_path):
    files = {
        "crate/Cargo.toml": "",
        "crate/src/lib.rs": 'mod a; #[path = "../gen/b.rs"] mod b; #[cfg(windows)] mod no; include!("../../out.rs");',
        "crate/src/a.rs": "pub mod deep; pub use deep::*;",
        "crate/src/a/deep/mod.rs": 'pub type T = u16; include!("mod.rs");',
        "crate/gen/b.rs": 'include!("s.rs");',
        "crate/gen/s.rs": "#[repr(C)] struct S(crate::a::T, u8);\n#[repr(C)] struct Bad { a: u8\n b: u8 }",
        "out.rs": "#[repr(C)] struct Out(u8);",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    rust = parse_rust(tmp_path / "crate/src/lib.rs")
    assert rust.names == ("b::S", "b::Bad") and rust.layout("S").size == 4
    syntax_error, circle, outside = (gap.subject for gap in rust.unread(LINUX))
    assert "line 2 of gen/s.rs: expected `,`" in syntax_error
    assert "itself" in circle and "outside" in outside


def test_python_may_be_a_module_a_list_or_a_dict(tmp_path, capsys):
    class Fine(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int),)

    c, module = parse_c(f"{HEADER} {FINE[0]} struct Row {{ char name[4]; float x; }};"), ModuleType("binding")
    names = {
        "Fine": Fine,
        "Row": np.dtype([("name", "S4"), ("x", "f4")]),
        "Structure": ctypes.Structure,
        "BASE": 2,
    }
    vars(module).update(names, step=enum.IntEnum("step", {"LOAD": 0, "STORE": 5}))
    assert compare(c, module, strict=True).checked == ("Fine", "Row", "3 values") and compare(c, [Fine]).ok
    assert [finding.field for finding in compare(c, names | {"BASE": 3}).findings] == ["BASE"]
    (tmp_path / "api.h").write_text(FINE[0])
    for kind, status in (("i4", 0), ("f4", 1), ("?!", 2)):
        (tmp_path / "binding.py").write_text(
            f"import numpy\nprint('noise')\nFine = numpy.dtype([('a', '{kind}')])"
        )
        assert main(["compare", f"{tmp_path}/api.h", f"{tmp_path}/binding.py"]) == status
    assert "noise" not in capsys.readouterr().out


def test_a_linked_module_is_read_within_the_repository_only(tmp_path):
    for folder in ("repo/.git", "repo/crate/src", "repo/common"):
        (tmp_path / folder).mkdir(parents=True)
    files = {
        "repo/crate/Cargo.toml": "",
        "repo/crate/src/lib.rs": "mod shared; mod far;",
        "repo/crate/src/width.rs": "type T = u16;",
        "repo/common/shared.rs": '#[repr(C)] struct S(T, T); include!("width.rs");',
        "far.rs": "#[repr(C)] struct Far(u8);",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for name in ("repo/common/shared.rs", "far.rs"):
        (tmp_path / "repo/crate/src" / (tmp_path / name).name).symlink_to(tmp_path / name)
    rust = parse_rust(tmp_path / "repo/crate/src/lib.rs")
    (gap,) = rust.unread(LINUX)
    assert rust.layout("S").size == 4 and "outside" in gap.subject


@pytest.mark.parametrize("name", ["handle", "handle!", "hand*"])
def test_a_macro_can_be_ignored_by_name(name):
    report = check("", "handle!(H); other!(O);", strict=True, ignore=name)
    assert ["other!" in finding.message for finding in report.findings] == [True]


def test_a_hidden_ctypes_field_keeps_its_own_offset():
    class Base(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int), ("pad", ctypes.c_int), ("pad", ctypes.c_double))

    class S(Base):
        _fields_ = (("a", ctypes.c_float),)

    assert [field.offset for field in PythonSource(S).layout("S", host_target()).fields] == [0, 4, 8, 16]


@pytest.mark.parametrize("name", ["c_longdouble", "c_double_complex"])
def test_a_ctypes_number_with_no_numpy_type_is_opaque(name):
    if not hasattr(ctypes, name):
        pytest.skip("complex types came with Python 3.14")
    struct = type("S", (ctypes.Structure,), {"_fields_": [("z", getattr(ctypes, name))]})
    assert PythonSource(struct).layout("S", host_target())["z"].type.kind == "opaque"


def structs(c_names, rust_names, rust_field="a: i32", **options):
    c = "".join(f"typedef struct {{ int a; }} {name};" for name in c_names.split())
    return check(
        c, "".join(f"#[repr(C)] struct {name} {{ {rust_field} }}" for name in rust_names.split()), **options
    )


@pytest.mark.parametrize(
    ("c", "rust", "paired"),
    [
        ("nvmlA_t nvmlB_t nvmlC_t", "c_nvmlA_t c_nvmlB_t nvmlC_t", "nvmlA_t nvmlB_t nvmlC_t"),
        ("nvmlOne_t nvmlTwo_t nvmlSix_t", "One Two Six", "nvmlOne_t nvmlTwo_t nvmlSix_t"),
        ("hipOne hipTwo hipSix", "FfiOne FfiTwo FfiSix", "hipOne hipTwo hipSix"),
        ("CUuuid CUprop", "Uuid Prop", "CUuuid CUprop"),
        ("Image ImageInfo", "Image Info", "Image"),
        ("Params Params_v2", "Params_v3", ""),
        ("RxQueue Other Third", "TxQueue", ""),
        ("RxQueue TxQueue", "Queue", ""),
        ("VkOne VkTwoKHR VkSixKHR", "OneKHR TwoKHR SixKHR", "VkTwoKHR VkSixKHR"),
    ],
)
def test_an_affix_pairs_what_belongs_together_and_nothing_else(c, rust, paired):
    assert structs(c, rust).checked == ("Fine", *paired.split())


def test_an_uncertain_affix_pairs_structs_only_if_they_share_fields():
    assert structs("IpHeader Other Third", "Header", "magic: u64").ok
    assert not structs("IpHeader Other Third", "Header", "a: u64").ok


def test_many_names_with_no_partner_get_advice_that_works():
    letters = ["Alpha", "Bravo", "Delta", "Gamma", "Kappa", "Sigma"]
    names = (" ".join(form.format(word) for word in letters) for form in ("{}DescriptorA1", "{}DescriptorB2"))
    sides = tuple(names)
    advice = repr(structs(*sides)).splitlines()[1]
    assert "6 of the binding's 7 structs" in advice and "--pair AlphaDescriptorA1=AlphaDescriptorB2" in advice
    assert len(structs(*sides, names={"*A1": "*B2"}).checked) == 7


def test_a_long_report_is_shortened_as_text_but_complete_as_data():
    report = structs(*(" ".join(f"S{n}" for n in range(start, start + 300)) for start in (0, 150)), "a: f32")
    assert (len(report.findings), len(report.not_checked)) == (150, 300)
    assert len(repr(report).splitlines()) < 45 and "and 130 more" in repr(report) and "--json" in repr(report)


def test_a_constant_is_found_with_its_owners_name_as_prefix_and_suffix():
    c = """typedef enum { VK_SAMPLE_1_BIT_EXT = 1, VK_SAMPLE_X_BIT_NV = 2, VK_OLD = 1 } VkSampleFlagBitsEXT;
        static const long VK_ACCESS_2_READ_BIT = 4;"""
    rust = """struct SampleFlagsEXT(u32); impl SampleFlagsEXT { const TYPE_1: u32 = 9; const X_NV: u32 = 9; }
        struct AccessFlags2(u64); impl AccessFlags2 { const READ: u64 = 9; }"""
    assert [finding.field for finding in check(c, rust).findings] == ["TYPE_1", "X_NV", "READ"]
