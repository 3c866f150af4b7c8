"""A text is read as C or as Rust, whichever it is, and a typing mistake is blamed on the right word."""

import pytest

import explainer as ex
from explainer.layouts import TARGETS, compare, parse_c, parse_c_or_rust, parse_rust


@pytest.mark.parametrize(
    ("text", "language", "size"),
    [
        ("struct S { char a; double b; };", "C", 16),
        ("typedef struct {\n  // pub struct, #[repr(C)]\n  uint8_t a; size_t b; bool c;\n} S;", "C", 24),
        ("typedef unsigned long long uint64_t; struct S { uint64_t a; };", "C", 8),
        ("struct S { void (*fn)(void); };", "C", 8),
        ("union S { unsigned a : 3; char b[9]; };", "C", 12),
        ("#[repr(C)] struct S { a: [u8; 3] } // typedef struct { int a; } S;", "Rust", 3),
        ("type Word = u16; #[repr(C)] struct S([Word; 3]);", "Rust", 6),
    ],
)
def test_the_language_is_recognised(text, language, size):
    source = parse_c_or_rust(text)
    assert source.language == language
    assert source.layout("S", TARGETS[0]).size == size


@pytest.mark.parametrize("text", ["struct S { a: [u8; 3] }", "struct S { pub a: [u8; 3], b: u8 }"])
def test_rust_without_repr_c_is_still_rust(text):
    with pytest.raises(ex.InputError, match="has no repr"):
        parse_c_or_rust(text).layout("S")


def test_a_header_includes_the_files_beside_it(tmp_path):
    (tmp_path / "types.h").write_text("typedef short Small;")
    (tmp_path / "main.h").write_text('#include "types.h"\nstruct S { Small a; };')
    assert parse_c_or_rust(tmp_path / "main.h").layout("S").size == 2
    with pytest.raises(ex.InputError, match=r"absent\.h cannot be read"):
        parse_c_or_rust(tmp_path / "absent.h")


def test_without_clang_the_error_says_that_the_text_is_c(monkeypatch):
    monkeypatch.setattr("explainer.layouts.c.clang.shutil.which", lambda name: None)
    monkeypatch.setattr("explainer.layouts.c.clang.find_spec", lambda name: None)
    with pytest.raises(ex.BackendError, match=r"this is C, .* put clang on PATH"):
        parse_c_or_rust("struct S { int a; };")


@pytest.mark.parametrize(
    ("text", "keyword", "typo"),
    [
        ("#[repr(C)]\nstrcut Vertex { x: f32, y: u8 }", "struct", "strcut"),
        ("#[repr(C)]\npub strcut Vertex {\n    pub x: f32,\n    pub y: [u8; 3],\n}", "struct", "strcut"),
        ("#[repr(C)] Struct Vertex { x: f32 }", "struct", "Struct"),
        ("#[repr(C)] unoin Vertex { x: f32 }", "union", "unoin"),
    ],
)
def test_a_misspelt_keyword_is_named(text, keyword, typo):
    with pytest.raises(ex.InputError, match=f"expected `{keyword}` in place of `{typo}`$"):
        parse_c_or_rust(text).layout("Vertex")


def test_nobody_is_advised_to_declare_a_misspelt_number_type():
    with pytest.raises(ex.InputError, match=r"did you mean u64\?$"):
        parse_c_or_rust("#[repr(C)] struct S { a: u46 }").layout("S")


def test_a_fields_offset_is_not_said_to_follow_from_the_field_itself():
    half_repaired = parse_rust("#[repr(C)] struct S { x: c_long, y: i64 }")
    report = compare(parse_c("struct S { long x, y; };"), half_repaired, ["x86_64-pc-windows-msvc"])
    (moved,) = (finding for finding in report.findings if finding.kind == "field-offset")
    assert "Its type is aligned to 4" in moved.message and "follows from" not in moved.message
