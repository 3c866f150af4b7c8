"""The Rust reader gives rustc's size or refuses, and does not refuse much."""

import json
import random
import shutil
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import DATA

import explainer as ex
from explainer.layouts import TARGETS, parse_rust

INTEGERS = ["u8", "i8", "u16", "i32", "u32", "u64", "i64", "usize"]
MODULES = ["a", "b", "a::c"]
PROGRAMS, BATCH = 450, 50


def expression(pick, kind, depth):
    has_n = pick(range(8)) == 0
    if not depth:
        return pick(
            [
                "1",
                "3",
                "7",
                "100",
                f"0x7F{kind}",
                f"{kind}::MAX",
                f"(N as {kind})" if has_n else "9",
                f"(u8::BITS as {kind})",
            ]
        )
    one, other, any_kind = (
        expression(pick, kind, depth - 1),
        expression(pick, kind, pick(range(depth))),
        pick(INTEGERS),
    )
    return pick(
        [
            f"({one} {pick('+-*/%&|^&|^&|^')} {other})",
            f"({one} {pick(['<<', '>>'])} {pick([1, 4, 7])})",
            f"(!{one})",
            f"({expression(pick, any_kind, depth - 1)} as {kind})",
            f"(({pick([1, -1, 255])} << {pick([3, 24, 31])}) as {kind})",
        ]
    )


def items(pick, root):
    """Return a module's body: a few of the ways to declare, import or shadow T, N and c_long."""
    visible, cfg = (
        lambda: pick(["", "pub ", "pub ", "pub(super) "]),
        lambda: pick([""] * 4 + ["#[cfg(unix)] ", "#[cfg(windows)] "]),
    )
    source, kind = lambda: pick([f"{root}::{pick(MODULES)}"] * 3 + ["super"]), pick(INTEGERS)
    choices = [
        [*[f"type T = {pick(INTEGERS)};", None] * 4, f"use {source()}::T;", f"type T = [{root}::T; 3];"],
        [*[f"const N: usize = {pick(range(1, 9))};", None] * 4, f"use {source()}::N;"],
        [f"const K: {kind} = {expression(pick, kind, 2)};"],
        ["type c_long = i8;", "use std::os::raw::c_long;", "use std::ffi::*;", None],
        [f"use {source()}::*;", f"use {root}::*;"],
        [f"use {source()}::*;", None],
    ]
    body = []
    for item in filter(None, map(pick, choices)):
        condition = cfg()
        body.append(f"{'' if 'K:' in item else condition}{visible()}{item}")
    return " ".join(body)


def program(seed):
    pick, root = random.Random(seed).choice, f"crate::p{seed}"
    field = pick(
        [
            "T",
            "T",
            "[u8; N]",
            "c_long",
            "[u8; (K as usize) % 1009]",
            f"{root}::{pick(MODULES)}::T",
            "[u8; X::N]",
        ]
    )
    impl = "struct X; impl X { const N: usize = Self::M + N; const M: usize = 9; }"
    a, b, c, own = (items(pick, root) for _ in range(4))
    others = f"pub type T = u128; pub const N: usize = 11; pub mod a {{ {a} pub mod c {{ {c} }} }} pub mod b {{ {b} }}"
    return f"pub mod p{seed} {{ {others} pub mod s {{ {own} #[repr(C)] pub struct S({field}); {impl} }} }}"


def rustc(folder, programs):
    """Return the sizes of the programs that compile, one to a line, dropping the rest as it finds them."""
    while True:
        sizes = "".join(f'println!("{{}}", size_of::<p{seed}::s::S>());' for seed in programs)
        (folder / "main.rs").write_text("\n".join([*programs.values(), f"fn main() {{ {sizes} }}"]))
        command = ["rustc", "--edition=2021", "--error-format=json", "-Awarnings", "main.rs"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if not done.returncode:
            return dict(
                zip(programs, map(int, subprocess.check_output(folder / "main").split()), strict=True)
            )
        lines = {
            span["line_start"] for line in done.stderr.splitlines() for span in json.loads(line)["spans"]
        }
        kept = {seed: text for line, (seed, text) in enumerate(programs.items(), 1) if line not in lines}
        assert len(kept) < len(programs), done.stderr[:2000]
        programs = kept


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_random_modules_and_constants_have_the_sizes_that_rustc_gives(tmp_path):
    programs = {seed: program(seed) for seed in range(PROGRAMS)}
    batches = (dict(list(programs.items())[start : start + BATCH]) for start in range(0, PROGRAMS, BATCH))
    sizes, refused = {seed: size for batch in batches for seed, size in rustc(tmp_path, batch).items()}, 0
    for seed, size in sizes.items():
        try:
            assert parse_rust(programs[seed]).layout("S").size == size, programs[seed]
        except ex.InputError:
            refused += 1
    assert len(sizes) > 100 and refused <= len(sizes) // 50


@pytest.mark.parametrize(
    "case", tomllib.loads((DATA / "missed.toml").read_text())["size"], ids=lambda case: case["name"]
)
def test_a_reported_type_has_its_size_or_is_refused_for_its_cause(case):
    cause = None
    if case["bytes"] == 32:
        cause = "two words"
    elif case["bytes"] == 24 and "Tr" in case["rust"]:
        cause = "depends on a trait"
    if cause:
        with pytest.raises(ex.InputError, match=cause):
            parse_rust(case["rust"]).layout("S", TARGETS[0])
    else:
        assert parse_rust(case["rust"]).layout("S", TARGETS[0]).size == case["bytes"]


def test_threads_may_share_a_source():
    text = "type A0 = u8;" + "".join(f"#[repr(C)] struct A{n + 1}(A{n}, Bool32);" for n in range(50))
    for _ in range(10):
        with ThreadPoolExecutor(8) as pool:
            assert {layout.size for layout in pool.map(parse_rust(text).layout, ["A50"] * 8)} == {204}
