"""A value must go where the target's C compiler puts it, and a call must use C's calling convention."""

import ctypes

import pytest

from explainer.layouts import TARGETS, compare, parse_c, parse_rust

LINUX, ARM64, APPLE, WINDOWS, LINUX32, WINDOWS32, ARM32, WASM, NVPTX = TARGETS
EXTENDING = {LINUX, APPLE, LINUX32, WINDOWS32, ARM32, WASM, NVPTX}

C = """#include <stdint.h>
typedef struct { float gain; double time; } Sample;
typedef struct { _Alignas(16) float x; float y, z; } Vector;
typedef struct { int32_t tag; _Alignas(8) int64_t count; } Counted;
typedef struct { float re, im; } Pair;
typedef union { float single; float both[2]; } Floats;
typedef struct { int32_t value; } Boxed;
#define STDCALL __attribute__((stdcall))
#ifdef _WIN32
#define API __stdcall
#else
#define API
#endif
typedef int (API *Callback)(int);
"""
RUST = """use std::ffi::*;
#[repr(C)] struct Sample { gain: f32, #[cfg(not(all(target_arch = "x86", unix)))] _pad: u32, time: f64 }
#[repr(C, align(16))] struct Vector { x: f32, y: f32, z: f32, _pad: f32 }
#[repr(C, align(8))] struct Counted { tag: i32, _pad: u32, count: i64 }
#[repr(C)] struct Pair { re: f32, im: f32 }
#[repr(C)] union Floats { single: f32, both: [f32; 2], _align: u32 }
#[repr(i8)] enum Level { Low, High }
#[repr(C)] struct Wrapper<T>(T);
#[repr(C)] struct Named { value: i32 }
#[repr(transparent)] struct Clear<T>(T);
"""
EIGHT = "int, int, int, int, int, int, int, int", ", ".join(["_: i32"] * 8)
# A C declaration, its binding, and the targets on which the two do not put the value in the same place.
VALUES = [
    ("void @(Sample s)", "(s: Sample)", {LINUX}),
    ("Sample @(void)", "() -> Sample", {LINUX}),
    ("void @(Sample *s)", "(s: *mut Sample)", set()),
    ("void @(Vector v)", "(v: Vector)", {ARM64, APPLE, ARM32}),
    ("Counted @(Counted c)", "(c: Counted) -> Counted", set()),
    ("Pair @(Pair p)", "(p: Clear<Pair>) -> Pair", set()),
    ("void @(Floats f)", "(f: Floats)", {LINUX, ARM64, APPLE, ARM32}),
    ("void @(unsigned char n)", "(n: i8)", EXTENDING),
    ("short @(void)", "() -> u16", {APPLE, ARM32, WASM, NVPTX}),
    ("void @(uint8_t n)", "(n: Level)", set()),
    ("char @(char c, _Bool b, int n)", "(c: c_char, b: i8, n: u32) -> c_char", set()),
    ("void @(unsigned char n)", "(n: Wrapper<u8>)", EXTENDING),
    ("int @(void)", "() -> Wrapper<i32>", {LINUX32, NVPTX}),
    ("int @(void)", "() -> Named", {LINUX32, NVPTX}),
    ("int @(void)", "() -> Clear<Wrapper<i32>>", {LINUX32, NVPTX}),
    ("Boxed @(void)", "() -> i32", {LINUX32, NVPTX}),
    ("Boxed @(Boxed b)", "(b: Wrapper<i32>) -> Wrapper<i32>", set()),
    ("int64_t @(void)", "() -> Wrapper<i64>", {LINUX32, ARM32, NVPTX}),
    ("void @(double d)", "(d: Wrapper<f64>)", {WINDOWS, NVPTX}),
    ("float @(void)", "() -> Wrapper<f32>", {WINDOWS, LINUX32, WINDOWS32, NVPTX}),
    ("float @(unsigned char n)", "(n: Clear<u8>) -> Clear<f32>", set()),
    ("void @(int n)", "(n: Wrapper<i32>)", {NVPTX}),
    (f"void @({EIGHT[0]}, int n)", f"({EIGHT[1]}, n: Wrapper<i32>)", {APPLE, NVPTX}),
    ("_Complex float @(void)", "() -> Pair", {LINUX32}),
    ("void @(const char *path)", "(path: &str)", set(TARGETS)),
    ("void @(const char *path)", "(path: &CStr)", set(TARGETS)),
    ("void @(const char *path)", "(path: Option<*const u8>)", set(TARGETS)),
    ("char *@(void)", "() -> String", set(TARGETS)),
]
CONVENTIONS = [
    ("int API @(int)", '"C"', "(n: i32) -> i32", {WINDOWS32}),
    ("int API @(int)", '"system"', "(n: i32) -> i32", set()),
    ("int API @(int)", '"system-unwind"', "(n: i32) -> i32", set()),
    ("int API @(int, ...)", '"system"', "(n: i32, ...) -> i32", set()),
    ("int @(int)", '"system"', "(n: i32) -> i32", {WINDOWS32}),
    ("int @(int)", "", "(n: i32) -> i32", set()),
    ("int @(int)", '"Rust"', "(n: i32) -> i32", set(TARGETS)),
    ("int __attribute__((cdecl)) @(int)", '"C-unwind"', "(n: i32) -> i32", set()),
    ("int STDCALL @(int)", '"cdecl"', "(n: i32) -> i32", {LINUX32, WINDOWS32}),
    ("int __attribute__((fastcall)) @(int)", '"stdcall"', "(n: i32) -> i32", {LINUX32, WINDOWS32}),
    ("int __attribute__((fastcall)) @(int)", '"fastcall"', "(n: i32) -> i32", set()),
    ("int __attribute__((ms_abi)) @(int)", '"C"', "(n: i32) -> i32", {LINUX}),
    ("int __attribute__((sysv_abi)) @(int)", '"C"', "(n: i32) -> i32", {WINDOWS}),
    ("void __attribute__((ms_abi)) @(Sample s)", '"win64"', "(s: Sample)", set()),
    ('int __attribute__((pcs("aapcs"))) @(int)', '"C"', "(n: i32) -> i32", {ARM32}),
    ("void @(Callback c)", '"C"', '(c: extern "C" fn(i32) -> i32)', {WINDOWS32}),
    ("void @(int (API *c)(int))", '"C"', '(c: Option<unsafe extern "system" fn(i32) -> i32>)', set()),
    ("void @(int (STDCALL *c)(int))", '"C"', "(c: extern fn(i32) -> i32)", {LINUX32, WINDOWS32}),
    (
        "Callback API @(void (*c)(int))",
        '"system"',
        '(c: extern fn(i32)) -> extern "system" fn(i32) -> i32',
        set(),
    ),
    ("void @(STDCALL int (*c)(int))", '"C"', '(c: extern "stdcall" fn(i32) -> i32)', set()),
    ("STDCALL void (*@(int))(int)", '"stdcall"', "(n: i32) -> extern fn(i32)", set()),
]


def failing_targets(cases):
    """Return each C declaration and its binding, with the targets on which it has a finding."""
    c = "".join(f"{case[0].replace('@', f'f{number}')};" for number, case in enumerate(cases))
    rust = "".join(f"extern {case[1]} {{ fn f{number}{case[2]}; }}" for number, case in enumerate(cases))
    found = {f"f{number}": set() for number in range(len(cases))}
    for finding in compare(parse_c(C + c), parse_rust(RUST + rust), TARGETS).findings:
        found[finding.struct].update(finding.targets)
    return [(*case[:3], targets) for case, targets in zip(cases, found.values(), strict=True)]


def test_a_value_is_a_finding_on_just_the_targets_that_pass_it_differently():
    cases = [(c, '"C"', rust, targets) for c, rust, targets in VALUES]
    assert failing_targets(cases) == cases


def test_a_convention_is_a_finding_on_just_the_targets_where_it_differs():
    assert failing_targets(CONVENTIONS) == CONVENTIONS


@pytest.mark.parametrize(
    ("c", "rust", "target", "said"),
    [
        ("void f(Sample s);", "fn f(s: Sample);", LINUX, "Rust in an integer register and a floating-point"),
        ("void f(uint8_t n);", "fn f(n: i8);", LINUX, "sign-extended"),
        (
            "int f(void);",
            "fn f() -> Wrapper<i32>;",
            LINUX32,
            "C returns it in an integer register, and Rust in memory",
        ),
        ("void API f(void);", "fn f();", WINDOWS32, "stdcall in C"),
        ("void f(char *s);", "fn f(s: &str);", LINUX, "two words"),
        ("void f(long double x);", "fn f(x: u128);", LINUX, "long double"),
        (
            "typedef float V __attribute__((vector_size(16))); void f(V v);",
            "fn f(v: Vector);",
            LINUX,
            "vector",
        ),
        ("void f(Callback c);", "fn f(c: extern fn(i32) -> i32);", WINDOWS32, "stdcall"),
    ],
)
def test_the_finding_names_the_cause(c, rust, target, said):
    (finding,) = compare(parse_c(C + c), parse_rust(f"{RUST} extern {{ {rust} }}"), target).findings
    assert said in finding.message


@pytest.mark.parametrize("declaration", ["#[repr(C)] struct S { x: i32 }", "struct S { x: f32 }"])
def test_a_wrong_struct_passed_by_value_is_reported_once_and_can_be_ignored(declaration):
    c = parse_c("struct S { float x; }; void f(struct S s);")
    rust = parse_rust(declaration + "extern { fn f(s: S); }")
    assert [finding.struct for finding in compare(c, rust, LINUX).findings] == ["S"]
    assert [finding.struct for finding in compare(c, rust, LINUX, only="f").findings] == ["f"]
    assert compare(c, rust, LINUX, ignore="S").ok


def test_ctypes_may_pass_a_long_double():
    c = parse_c("typedef long double (*Scale)(long double);")
    assert compare(c, {"Scale": ctypes.CFUNCTYPE(ctypes.c_longdouble, ctypes.c_longdouble)}).ok


def test_cpp_character_types_are_unsigned():
    c = parse_c('extern "C" void f(char16_t c);', language="c++")
    assert compare(c, parse_rust("extern { fn f(c: u16); }"), LINUX, strict=True).ok
