"""Built with gcc and rustc, a struct arrives whole exactly when `compare` has no finding for its function."""

import random
import shutil
import subprocess

import pytest

from explainer.layouts import compare, parse_c, parse_rust
from explainer.layouts.targets import host_target

RUST_TYPES = {"char": "u8", "short": "i16", "int": "i32", "float": "f32", "double": "f64"}
CASES = 80


def padded_fields(layout, types, pick):
    """Return a struct's fields in Rust, with some of its holes written as padding."""
    fields = [
        (field.offset, f"{field.name}: {RUST_TYPES[name]}")
        for field, name in zip(layout.fields, types, strict=True)
    ]
    fields += [
        (hole.offset, f"_pad{hole.offset}: [u8; {hole.size}]") for hole in layout.holes if pick(range(4))
    ]
    return ", ".join(text for _, text in sorted(fields))


@pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("rustc")), reason="needs gcc and rustc")
def test_explicit_padding_is_a_finding_exactly_when_it_corrupts_the_call(tmp_path):
    if host_target() != "x86_64-unknown-linux-gnu":
        pytest.skip("these structs differ only under the System V rules of x86-64")
    pick = random.Random(0).choice
    structs = [[pick([*RUST_TYPES, "float", "double"]) for _ in range(pick([2, 2, 3]))] for _ in range(CASES)]
    header = ""
    for number, types in enumerate(structs):
        fields = "".join(f"{name} m{place};" for place, name in enumerate(types))
        total = " && ".join(f"s.m{place} == {place + 1}" for place in range(len(types)))
        header += f"struct S{number} {{ {fields} }};"
        header += f"int f{number}(struct S{number} s, int n, double x) {{ return {total} && n == 77 && x == 88; }}\n"
    c, binding, calls = parse_c(header), "", ""
    for number, types in enumerate(structs):
        binding += f"#[repr(C)] struct S{number} {{ {padded_fields(c.layout(f'S{number}'), types, pick)} }}"
        binding += f'extern "C" {{ fn f{number}(s: S{number}, n: i32, x: f64) -> i32; }}\n'
        calls += f"let mut s: S{number} = std::mem::zeroed();"
        calls += "".join(f"s.m{place} = {place + 1} as _;" for place in range(len(types)))
        calls += f'if f{number}(s, 77, 88.0) == 0 {{ println!("f{number}"); }}\n'
    (tmp_path / "api.c").write_text(header)
    (tmp_path / "main.rs").write_text(f"{binding} fn main() {{ unsafe {{ {calls} }} }}")
    subprocess.run(["gcc", "-c", "api.c"], cwd=tmp_path, check=True)
    subprocess.run(["rustc", "-Awarnings", "-Clink-arg=api.o", "main.rs"], cwd=tmp_path, check=True)
    corrupted = subprocess.run([tmp_path / "main"], capture_output=True, text=True, check=True).stdout.split()

    assert 0 < len(corrupted) < CASES
    assert [finding.struct for finding in compare(c, parse_rust(binding)).findings] == corrupted
