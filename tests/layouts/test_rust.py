from itertools import permutations

import pytest

import explainer as ex
from explainer.layouts import TARGETS, compare, parse_rust
from explainer.layouts.rust import syntax

LINUX, WINDOWS, X86, ARM = TARGETS[0], TARGETS[3], TARGETS[4], TARGETS[6]
DECLARATIONS = """
use std::os::raw::{c_int, c_long as Long};
pub const ROWS: usize = (1 << 2) - 1;
pub const ALL: u8 = !0;
pub type Word = ::std::os::raw::c_uint;
pub use self::Mode as ModeAlias;
#[repr(u32)] pub enum Mode { A = 0, B = 0xFF_u32, Count }
#[repr(C)] pub enum Plain { A = -1 }
#[repr(u8)] pub enum Tagged { A(u16), B { x: u32 } }
#[repr(C)] pub enum TagThenUnion { A(u8), B(u64) }
pub mod Flags { pub type Type = u16; pub const ON: Type = 1; }
pub mod other { pub type Type = u64; pub mod deep { pub type Up = super::Type; } }
#[repr(transparent)] pub struct Handle(pub core::ptr::NonNull<u8>, PhantomData<u8>);
#[repr(C)] pub struct __BindgenBitfieldUnit<Storage> { storage: Storage }
#[repr(C)] pub struct __IncompleteArrayField<T>(::std::marker::PhantomData<T>, [T; 0]);
#[repr(C)] pub struct Opaque<T: Copy, const N: usize = 2>(pub [T; N]);
#[repr(C)] pub union Either { a: u8, b: ::std::mem::ManuallyDrop<[u16; 3]> }
#[repr(C)]
/// A comment may stand here.
#[repr(align(32))] pub struct Wide { a: u8 }
#[repr(C, packed(2))] pub struct Tight { a: u8, b: u64 }
pub type Callback = ::std::option::Option<unsafe extern "C" fn(a: c_int, ...) -> *mut Unknown>;
#[cfg(windows)] type Native = u16;
#[cfg(not(any(windows, all(feature = "odd", target_os = "cuda"))))] type Native = u64;
#[cfg_attr(target_pointer_width = "32", repr(packed))] #[cfg_attr(feature = "serde", derive(Serialize))]
#[repr(C)] struct Sometimes { a: u8, #[cfg(unix)] b: u32 }
#[cfg(feature = "Win32")] #[repr(C)] struct Gated(u16, u16);
#[repr(transparent)] struct Marked(PhantomData<u8>, NonNull<u8>);
#[repr(C)] struct Odd { a: Missing }
struct Free { a: u8 }
fn broken( { ] }
"""


def layout_of(kind, target=LINUX, more=""):
    return parse_rust(f"#[repr(C)] struct S {{ field: {kind} }}\n{more}\n{DECLARATIONS}").layout("S", target)


@pytest.mark.parametrize(
    ("kind", "target", "size", "align"),
    [
        ("[[Word; ROWS]; 2usize]", LINUX, 24, 4),
        ("[u64; 0]", LINUX, 0, 8),
        ("[u8; ALL as usize + size_of::<Wide>() / 3 + Mode::Count as usize]", LINUX, 255 + 10 + 256, 1),
        ("ModeAlias", LINUX, 4, 4),
        ("Plain", LINUX, 4, 4),
        ("Tagged", LINUX, 8, 4),
        ("TagThenUnion", LINUX, 16, 8),
        ("Flags::Type", LINUX, 2, 2),
        ("other::deep::Up", X86, 8, 4),
        ("Long", LINUX, 8, 8),
        ("Long", WINDOWS, 4, 4),
        ("libc::size_t", X86, 4, 4),
        ("u128", X86, 16, 16),
        ("u128", ARM, 16, 8),
        ("std::sync::atomic::AtomicU64", X86, 8, 8),
        ("Option<Handle>", X86, 4, 4),
        ("Option<&'static mut S>", LINUX, 8, 8),
        ("Option<NonZeroU16>", LINUX, 2, 2),
        ("Option<Pin<Box<S>>>", X86, 4, 4),
        ("Option<Marked>", X86, 4, 4),
        ("[u8; (Mode::B as u8 >> 4) as usize]", LINUX, 15, 1),
        ("Callback", X86, 4, 4),
        ("__BindgenBitfieldUnit<[u8; 3usize]>", LINUX, 3, 1),
        ("__IncompleteArrayField<u32>", LINUX, 0, 4),
        ("Opaque<Opaque<u16>, 5usize>", LINUX, 20, 2),
        ("PhantomData<S>", LINUX, 0, 1),
        ("Either", LINUX, 6, 2),
        ("Wide", LINUX, 32, 32),
        ("Tight", LINUX, 10, 2),
        ("Native", WINDOWS, 2, 2),
        ("Native", LINUX, 8, 8),
        ("Sometimes", LINUX, 8, 4),
        ("Sometimes", X86, 5, 1),
        ("Sometimes", WINDOWS, 1, 1),
        ("Gated", LINUX, 4, 2),
        ("crate::vk::Bool32", LINUX, 4, 4),
    ],
)
def test_each_construct_has_its_size_even_beside_broken_items(kind, target, size, align):
    layout = layout_of(kind, target)
    assert (layout.size, layout.align) == (size, align)


@pytest.mark.parametrize(
    ("kind", "more", "message"),
    [
        ("Odd", "", "field field of S: field a of Odd: the type Missing is not declared.*type Missing = "),
        ("[S; 2]", "", "field field of S: S contains itself"),
        ("A", "type A = B; type B = A;", "contains itself"),
        ("G<u8>", "#[repr(C)] struct G<T>(G<[T; 2]>);", "contains itself"),
        ("[u8; N]", "const N: usize = N + 1;", "contains itself"),
        ("[u8; LEN]", "", "field field of S: the constant LEN is not declared"),
        ("[u8; count(3)]", "", "cannot be worked out"),
        ("[u8; 1 / 0]", "", "divides by zero"),
        ("[u64; 1 << 62]", "", "cannot exist"),
        ("Free", "", "field field of S: Free has no repr.C.*unspecified"),
        ("(u8, u32)", "", "unspecified"),
        ("Vec<u8>", "", "unspecified"),
        ("Option<u32>", "", "unspecified"),
        ("Option<*mut u8>", "", "unspecified"),
        ("&'static str", "", "two words"),
        ("*const Bytes", "type Bytes = [u8];", "two words"),
        ("Box<dyn Fn()>", "", "two words"),
        ("Type", "", "may be Flags::Type or other::Type"),
        ("elsewhere::Type", "", "elsewhere::Type is not declared"),
        ("other::Word", "", "not declared.*mod other"),
        ("T", "use far::Word as T;", "far::Word is not declared"),
        ("Option<Cell<NonNull<u8>>>", "", "unspecified"),
        ("Option<Option<&u8>>", "", "unspecified"),
        ("&Tail<[u8]>", "struct Tail<T: ?Sized>(u8, Cell<T>);", "two words"),
        ("c_long", '#[cfg(feature = "x")] type c_long = i8;', "features="),
        ("T", "mod m { pub type T = u8; } use m::*; alias! { type T = u64; }", "macro alias"),
        ("[u8; (200u8 + 100) as usize]", "", "overflows u8"),
        ("u46", "", "did you mean u64"),
        ("float", "", "did you mean f32"),
        ("T", "#[repr(c)] struct T(u8, u8);", r"did you mean repr\(C\)"),
        ("T", "#[repr(C)] struct T {\na: u8,\nb: u8\nc: u8,\n}", "line 4: expected `,` after `u8`"),
        ("T", "#[repr(C)] struct T {\na: [u8; 3,\nc: u8 }", "line 3: expected `]` after `3`"),
        ("Opaque", "", "is generic"),
        ("T", "type T = u8; type T = u16;", "declared twice"),
        ("T", "#[cfg(windows)] type T = u8;", "cfg leaves it out"),
        ("T", '#[repr(C)] struct T { #[cfg(feature = "x")] a: u8 }', "field a of T: cfg.*features="),
        ("T", "#[repr(C, align(3))] struct T(u8, u8);", "power of two"),
        ("T", "#[repr(u8)] enum T { A = 256 }", "do not fit"),
        ("T", "#[repr(C)] struct T { a: u8 b: u8 }", "syntax error"),
        ("T", "#[repr(C)] pub struct T { pub a: u8, /* private fields */ }", "hides some"),
        ("[" * 300 + "u8" + "; 1]" * 300, "", "nested too deeply"),
    ],
    ids=lambda text: text[:24],
)
def test_a_size_is_never_guessed(kind, more, message):
    with pytest.raises(ex.InputError, match=message):
        layout_of(kind, more=more)


def test_features_and_flags_decide_a_cfg():
    text = '#[repr(C)] struct S { a: u8, #[cfg(feature = "x")] b: u8, #[cfg(fast)] c: u16 }'
    assert parse_rust(text, features=["x"], cfg={"fast": False}).layout("S").size == 2
    assert parse_rust(text, features=[], cfg={"fast": True}).layout("S").size == 4


def test_declarations_may_be_added_after_a_pasted_page():
    page = "Struct demo::S\n\nSource#[repr(C)]pub struct S {Show 2 fields pub a: Extra,\xa0pub b: u8,\n}\n"
    assert parse_rust(f"{page}\ntype Error = Infallible\n\npub type Extra = u32;").layout("S").size == 8


def test_work_that_doubles_at_each_level_is_bounded():
    plain = "".join(f"#[repr(C)] struct A{n + 1}(A{n}, A{n});" for n in range(40))
    assert parse_rust(f"type A0 = u8; {plain}").layout("A40", LINUX).size == 2**40
    generic = "".join(f"#[repr(C)] struct A{n + 1}<T>(A{n}<T>, A{n}<T>);" for n in range(40))
    with pytest.raises(ex.InputError, match="the limits are"):
        parse_rust(f"type A0<T> = T; {generic}").layout("A40<u8>")


SIBLINGS = "".join(f"use crate::vk::child{n}::*;" for n in range(1, 21))


@pytest.mark.parametrize(
    "imports",
    [
        pytest.param("use core::ffi::*;", id="a crate with the name of a module"),
        pytest.param("use crate::vk::generated::*;", id="a module that is missing"),
        pytest.param(f"pub use std::ffi::*; {SIBLINGS}", id="every sibling"),
    ],
)
def test_modules_that_glob_import_each_other_do_not_take_exponential_time(imports):
    """The modules are arranged as in the ash crate's vk.rs. Trying every route through 20 would never finish."""
    children = ""
    for n in range(1, 21):
        struct = f"#[repr(C)] pub struct S{n} {{ a: c_int, b: S{n - 1} }}"
        children += f"pub mod child{n} {{ use crate::vk::*; {imports} {struct} }} pub use child{n}::*;"
    rust = parse_rust(f"mod other {{ mod core {{}} }} pub mod vk {{ pub type S0 = u32; {children} }}")
    assert rust.layout("S20", LINUX).size == 4 + 20 * 4
    report = compare(rust, rust, LINUX, strict=True)
    assert report.ok and len(report.checked) == 20


@pytest.mark.parametrize("order", list(permutations("abc")), ids="".join)
def test_a_glob_import_may_depend_on_other_glob_imports_in_any_order(order):
    modules = "mod outer { pub mod a { pub mod b { pub mod c { pub type T = u16; } } } }"
    imports = "".join(f"use {name}::*;" for name in order)
    rust = parse_rust(f"{modules} mod user {{ {imports} use crate::outer::*; #[repr(C)] struct S(T, T); }}")
    assert rust.layout("S").size == 4


def test_unusable_text_is_refused(monkeypatch):
    for text, message in (
        ("", "declares no"),
        (b"struct S;", "not bytes"),
        ("mod a {" * 99 + "}" * 99, "nested"),
    ):
        with pytest.raises(ex.InputError, match=message):
            parse_rust(text)
    with pytest.raises(ex.InputError, match="did you mean 'Wide'"):
        parse_rust(DECLARATIONS).layout("Wid")
    with pytest.raises(ex.InputError, match="unknown target"):
        parse_rust(DECLARATIONS).layout("Wide", "x64")
    monkeypatch.setattr(syntax, "MAX_SOURCE_BYTES", 10)
    with pytest.raises(ex.InputError, match="the limit is 10"):
        parse_rust(DECLARATIONS)


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("Result<NonZeroU32, ()>", 4),
        ("Result<Nothing, &'static u8>", 8),
        ("Result<NonZeroU16, core::convert::Infallible>", 2),
        ("Option<Only>", 2),
        ("Result<u32, ()>", None),
        ("Result<NonZeroU32, u8>", None),
    ],
)
def test_a_result_or_an_enum_has_a_size_where_rust_promises_one(kind, size):
    rust = parse_rust(
        f"#[repr(C)] struct S({kind}); struct Nothing; #[repr(transparent)] enum Only {{ A(NonZeroU16, ()) }}"
    )
    if size:
        assert rust.layout("S", TARGETS[0]).size == size
    else:
        with pytest.raises(ex.InputError, match="unspecified"):
            rust.layout("S")
