"""Functions, function types and callbacks are compared with the header's."""

import ctypes
import json
import pickle
from dataclasses import asdict

import pytest

import explainer as ex
from explainer.layouts import TARGETS, compare, parse_c, parse_rust

LINUX = TARGETS[0]
C = """#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef struct Point { float x, y; } Point;
typedef struct { int64_t n; char tag; } Reply;
typedef struct Hidden *Handle;
typedef enum { SLOW, FAST } Speed;
typedef int Visit(void *user, size_t n);
typedef float Row[4];
"""
RUST = """use std::ffi::*;
#[repr(C)] struct Point { x: f32, y: f32 }
#[repr(C)] struct Reply { n: i64, tag: c_char }
#[repr(C)] struct Answer { n: i64, tag: u8 }
#[repr(C)] struct Placeholder { _unused: [u8; 0] }
#[repr(transparent)] struct Count(u32);
#[repr(C)] enum Speed { Slow, Fast }
enum Never {}
type Visit = unsafe extern "C" fn(user: *mut c_void, n: usize) -> c_int;
"""
RIGHT = [
    ("void @(void)", "()"),
    ("void @()", "() -> ()"),
    ("_Noreturn void @(int)", "(_: u32) -> !"),
    ("long @(size_t n, bool b, Speed s, double d)", "(n: usize, b: bool, s: Speed, d: f64) -> c_long"),
    ("Point @(Reply r, uint32_t n)", "(r: Answer, n: Count) -> Point"),
    ("void @(Row a, const float b[4], int m[][3])", "(a: *mut f32, b: &[f32; 4], m: *mut [c_int; 3])"),
    ("void @(const float *xy, void *any, char *s)", "(xy: *const Point, any: *mut Reply, s: *mut u32)"),
    ("void @(Reply *a, Reply *b, Reply *c)", "(a: *mut c_void, b: *mut Placeholder, c: *mut Never)"),
    ("Handle @(Handle *out, Handle h)", "(out: *mut *mut other::Thing, h: usize) -> *mut Never"),
    ("void @(char **argv, uint32_t *restrict n)", "(argv: *const *const c_char, n: Option<&mut Count>)"),
    ("void @(Visit v, Visit *w, Visit **out)", "(v: Visit, w: Option<Visit>, out: *mut Option<Visit>)"),
    ("void @(Visit *v)", "(v: *mut c_void)"),
    ("void (*@(int, void (*)(int)))(int)", '(a: c_int, b: extern "C" fn(c_int)) -> extern "C" fn(c_int)'),
    ("int @(const char *format, ...)", "(format: *const c_char, ...) -> c_int"),
    ("void @(int a)", "(a: c_int, #[cfg(any())] b: c_int)"),
    (
        "__attribute__((cold)) void @(void (*g)(int) __attribute__((noreturn)))",
        '(g: extern "C" fn(i32) -> !)',
    ),
]
WRONG = [
    ("void f(int a, int b)", "(a: c_int)", "signature", None, "2 parameters (a, b) in C"),
    ("void f(void)", "(a: c_int)", "signature", None, "0 parameters"),
    ("void f(char *s, ...)", "(s: *mut u8)", "signature", None, "variadic in C"),
    ("void f(char *s)", "(s: *mut u8, ...)", "signature", None, "variadic in Rust"),
    ("void f(int)", "(a: f32)", "parameter", "a", "float"),
    ("void f(int w, int h)", "(h: i32, w: i32)", "parameter", "w", "swapped"),
    ("void f(bool b)", "(b: c_int)", "parameter", "b", "A bool is one byte"),
    ("void f(float v[2])", "(v: [f32; 2])", "parameter", "v", "an array by value"),
    ("void f(Point p)", "(p: *const Point)", "parameter", "p", "points to it"),
    ("void f(Point p)", "(p: Reply)", "parameter", "p.x", "float"),
    ("void f(size_t *n)", "(n: *mut u32)", "parameter", "n", "behind the pointer"),
    ("void f(bool *b)", "(b: &mut c_int)", "parameter", "b", "behind the pointer"),
    ("void f(float v[4])", "(v: &[i32; 4])", "parameter", "v", "float"),
    ("void f(int **p)", "(p: *mut *mut i64)", "parameter", "p", "behind the pointer"),
    ("void f(Point **p)", "(p: *mut Point)", "parameter", "p", "points to it"),
    ("void f(Point *p)", "(p: *mut f32)", "parameter", "p", "behind the pointer"),
    ("void f(Point *p)", "(p: *mut Reply)", "parameter", "p.x", "behind the pointer"),
    ("void f(Visit *v)", "(v: *mut Visit)", "parameter", "v", "straight to a function"),
    ("void f(Visit *v)", "(v: fn(*mut u8, usize) -> i32)", "parameter", "v", 'not `extern "C"`'),
    ("void f(Visit *v)", "(v: extern fn(*mut u8, u32) -> i32)", "parameter", "v.parameter 2", "size_t"),
    ("int f(void)", "()", "result", "result", "only one side"),
    ("void f(void)", "() -> c_int", "result", "result", "only one side"),
    ("int *f(void)", "() -> *mut f64", "result", "result", "behind the pointer"),
]


def check(c, rust, targets=LINUX, **options):
    return compare(parse_c(C + c), parse_rust(RUST + rust), targets, **options)


def together(cases):
    """Return both sides, with each case as a function of its own number."""
    c = "".join(
        case[0].replace("f(", "@(", "@" not in case[0]).replace("@", f"f{n}") + ";"
        for n, case in enumerate(cases)
    )
    return c, "".join(f'extern "C" {{ fn f{n}{case[1]}; }}' for n, case in enumerate(cases))


def test_right_functions_pass_on_every_target():
    report = check(*together(RIGHT), TARGETS, strict=True)
    report.raise_if_failed()
    assert f"{len(RIGHT) + 1} functions" in report.title


def test_each_wrong_function_has_one_finding_with_its_parameter_and_cause():
    findings = check(*together(WRONG)).findings
    expected = [(f"f{n}", kind, field) for n, (_, _, kind, field, _) in enumerate(WRONG)]
    assert [(finding.struct, finding.kind, finding.field) for finding in findings] == expected
    assert [
        finding.message
        for finding, case in zip(findings, WRONG, strict=True)
        if case[4] not in finding.message
    ] == []


def test_a_finding_names_only_the_targets_on_which_it_holds():
    rust = '#[cfg(any(unix, windows))] extern "C" { fn f(n: *mut i64); #[cfg(windows)] fn g(n: i8); }'
    findings = check("void f(long *n); void g(int n);", rust, TARGETS).findings
    windows = {target for target in TARGETS if "windows" in target}
    narrow = windows | {target for target in TARGETS if target.startswith(("i686", "armv7"))}
    assert {finding.struct: set(finding.targets) for finding in findings} == {"f": narrow, "g": windows}


@pytest.mark.parametrize(
    ("c", "rust"),
    [
        (
            "void f(int n);",
            'unsafe extern "C" { pub safe fn f(n: @); pub safe static X: i32; pub type Opaque; }',
        ),
        ("void f(int n);", 'mod a { #[cfg(feature = "x")] extern "system" { pub fn f(n: @); } }'),
        ("void f(int n);", '#[unsafe(no_mangle)] pub extern "C" fn f(n: @) {}'),
        ("void f(int n);", 'extern { #[cfg_attr(unix, link_name = "f")] fn g(n: @); }'),
        ('void f(int n) __asm__("g");', r'extern "C" { #[link_name = "\u{1}g"] fn f(n: @); }'),
        ("typedef void F(int); F f;", 'extern "C" { fn f(n: @); }'),
        ("typedef void (*PFN_vkF)(int n);", 'pub type PFN_vkF = Option<unsafe extern "system" fn(n: @)>;'),
        (
            "struct S { void (*all[2])(struct S *, int); };",
            "#[repr(C)] struct S { all: [extern fn(&S, @); 2] }",
        ),
    ],
)
def test_every_way_to_declare_a_function_is_compared(c, rust):
    check(c, rust.replace("@", "i32"), strict=True).raise_if_failed()
    assert [finding.kind for finding in check(c, rust.replace("@", "i64")).findings] == ["parameter"]


@pytest.mark.parametrize(
    ("c", "rust", "said"),
    [
        ("void f(int n);", "fn f(n: other::Int);", "f.n (the type other::Int is not declared"),
        ("void f(int *n);", "fn f(n: *mut other::Int);", "f.n (the type other::Int is not declared"),
        ("void f();", "fn f(n: i32);", "does not declare them"),
        ("void f(int n);", "#[link_name = prefixed!(f)] fn f(n: i32);", "prefixed!(f)"),
        ("#define f f_v2\nvoid f(int n);", "fn f(n: i32);", "macro for f_v2"),
        ("void f(int n);", '#[cfg(feature = "a")] fn f(n: i32); #[cfg(feature = "b")] fn f();', "--features"),
    ],
)
def test_a_function_that_cannot_be_checked_is_a_gap(c, rust, said):
    rust = f'extern "C" {{ {rust} }}'
    report = check(c, rust, strict=True)
    assert [said in finding.message for finding in report.findings] == [True] and "f" not in report.checked
    assert check(c, rust).ok and check(c, rust, strict=True, ignore="f").ok


def test_a_wrong_struct_is_reported_once_unless_only_its_function_is_asked_for():
    sides = (
        "struct S { int a; }; void f(struct S *s);",
        '#[repr(C)] struct S { a: i64 } extern "C" { fn f(s: &S); }',
    )
    assert {finding.struct for finding in check(*sides).findings} == {"S"}
    assert {finding.struct for finding in check(*sides, only="f").findings} == {"f"}
    assert check(*sides, ignore="S").ok


def test_a_cpp_function_is_known_only_by_its_symbol():
    c = parse_c('namespace n { void f(int &a); } extern "C" void g(int a);', language="c++")
    rust = r'extern "C" { #[link_name = "\u{1}_ZN1n1fERi"] fn n_f(a: *mut i64); fn f(); fn g(a: i32); }'
    assert [(finding.struct, finding.field) for finding in compare(c, parse_rust(rust), LINUX).findings] == [
        ("f", "a")
    ]


def test_callbacks_that_double_at_each_level_are_compared_once():
    rust = "type F0 = extern fn(i32);" + "".join(f"type F{n + 1} = extern fn(F{n}, F{n});" for n in range(60))
    assert "61 functions" in compare(parse_rust(rust), parse_rust(rust), strict=True).title


def test_ctypes_callbacks_and_library_functions_are_compared():
    class Node(ctypes.Structure):
        pass

    c = parse_c(
        "struct Node { int (*visit)(struct Node *, long *); }; typedef void (*Done)(double);"
        "void free(void *); double atof(char *);"
    )
    library = ctypes.CDLL(None)
    library.free.argtypes, library.atof.argtypes = [ctypes.c_void_p], [ctypes.c_char_p]
    Node._fields_ = [
        ("visit", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Node), ctypes.POINTER(ctypes.c_short)))
    ]
    binding = {"Node": Node, "Done": ctypes.CFUNCTYPE(None, ctypes.c_float), "library": library}
    found = {(finding.struct, finding.field) for finding in compare(c, binding).findings}
    assert found == {("Node", "visit.parameter 2"), ("Done", "parameter 1"), ("atof", "result")}
    with pytest.raises(ex.InputError, match="this machine"):
        compare(c, {"library": library}, "wasm32-unknown-unknown")


def test_a_layout_with_pointers_is_still_plain_data():
    for source in (parse_c("struct S { int *p; };"), parse_rust("#[repr(C)] struct S { p: *mut i32 }")):
        layout = source.layout("S")
        assert pickle.loads(pickle.dumps(layout)) == layout and json.dumps(asdict(layout))
