"""Deeply nested structs. If the work doubled at each level these tests would never finish, so they need no clock."""

import ctypes

import numpy as np
import pytest

from explainer.base.report import InputError
from explainer.cli import main
from explainer.layouts import compare, parse_c, parse_rust
from explainer.layouts.sources import MAX_LEVELS


def header(levels, fields="a", keyword="struct", more=""):
    first = f"{keyword} S1 {{ int x; }};"
    return first + "".join(
        f"{keyword} S{n + 1} {{ {keyword} S{n} {', '.join(fields)}; {more} }};" for n in range(1, levels)
    )


def rust(levels, fields="a", leaf="i32"):
    lines = [f"#[repr(C)] struct S1 {{ x: {leaf} }}"]
    for n in range(1, levels):
        lines.append(f"#[repr(C)] struct S{n + 1} {{ {', '.join(f'{name}: S{n}' for name in fields)} }}")
    return "\n".join(lines)


def classes(levels, fields="a", base=ctypes.Structure):
    made = {"S1": type("S1", (base,), {"_fields_": [("x", ctypes.c_int)]})}
    for n in range(1, levels):
        made[f"S{n + 1}"] = type(f"S{n + 1}", (base,), {"_fields_": [(f, made[f"S{n}"]) for f in fields]})
    return made


def dtype(levels, fields="a"):
    made = np.dtype([("x", "i4")])
    for _ in range(1, levels):
        made = np.dtype([(name, made) for name in fields])
    return made


def test_structs_that_each_hold_two_of_the_one_before_are_compared():
    c = parse_c(header(40, "ab"))
    assert len((report := compare(c, parse_rust(rust(40, "ab")), strict=True)).checked) == 40 and report.ok
    assert compare(c, parse_rust(rust(40, "ab", "f32")), only="S40").findings[0].field == "a." * 39 + "x"
    assert compare(c, dtype(28, "ab"), only="S28").ok


def test_ctypes_unions_that_each_hold_two_of_the_one_before_are_compared():
    # ctypes itself takes exponential time to declare such structs.
    assert compare(parse_c(header(40, "ab", "union")), classes(40, "ab", ctypes.Union), strict=True).ok


def test_two_anonymous_fields_at_each_level_are_compared():
    anonymous = ["__bindgen_anon_1", "__bindgen_anon_2"]
    right, wrong = parse_rust(rust(40, anonymous)), parse_rust(rust(40, anonymous, "f32"))
    assert compare(right, parse_rust(rust(40, anonymous)), only="S40", strict=True).ok
    assert {finding.kind for finding in compare(right, wrong, only="S40").findings} == {"field-type"}


def test_unnamed_c_structs_that_each_declare_two_fields_are_compared():
    body = "int x;"
    for _ in range(39):
        body = f"struct {{ {body} }} a, b;"
    assert compare(parse_c(f"struct S40 {{ {body} }};"), parse_rust(rust(40, "ab")), only="S40").ok


@pytest.mark.parametrize(("number", "kinds"), [("int", []), ("float", ["parameter"])])
def test_a_pointer_to_numbers_is_compared_with_a_struct_that_doubles_at_each_level(number, kinds):
    levels = "".join(f"#[repr(C)] struct S{n + 1} {{ a: S{n}, b: [S{n}; 1] }}" for n in range(40))
    binding = parse_rust(f'type S0 = i32; {levels} extern "C" {{ fn f(p: *mut S40); }}')
    assert [finding.kind for finding in compare(parse_c(f"void f({number} *p);"), binding).findings] == kinds


def test_unions_that_each_hold_two_of_the_one_before_have_a_dtype():
    # An assertion that failed would print the whole dtype, so only numbers go in it.
    made = parse_rust(rust(40, "ab").replace("struct", "union")).layout("S40").dtype
    size, names = made.itemsize, made.names
    assert (size, names) == (4, ("a", "b"))


@pytest.mark.parametrize(
    ("name", "text"),
    [("api.h", header(40, "ab", more="union { int bit: 1; };")), ("lib.rs", rust(40, "ab"))],
    ids=["C", "Rust"],
)
def test_the_command_lays_out_structs_that_each_hold_two_of_the_one_before(name, text, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert main(["layout", str(tmp_path / name)]) == 0 and "S40 on" in capsys.readouterr().out


@pytest.mark.parametrize(
    "binding", [lambda levels: parse_rust(rust(levels)), classes], ids=["Rust", "ctypes"]
)
def test_structs_up_to_the_limit_are_compared_and_deeper_ones_are_refused(binding):
    report = compare(parse_c(header(400)), binding(400))
    assert len(report.checked) == MAX_LEVELS and len(report.incomplete) == 400 - MAX_LEVELS
    assert f"the limit is {MAX_LEVELS} levels" in report.not_checked[0]


@pytest.mark.parametrize(
    "binding", [lambda levels: parse_rust(rust(levels)), classes, dtype], ids=["Rust", "ctypes", "NumPy"]
)
def test_the_outermost_struct_may_be_asked_for_first(binding):
    assert compare(parse_c(header(MAX_LEVELS)), binding(MAX_LEVELS), only=f"S{MAX_LEVELS}").ok
    with pytest.raises(InputError, match=r"nested too deeply; the limits? "):
        compare(parse_c("struct S400 { int a; };"), binding(400), only="S400")
