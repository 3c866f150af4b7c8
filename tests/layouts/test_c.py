from importlib.util import find_spec
from pathlib import Path

import pytest
from cases import need

import explainer as ex
from explainer.layouts import TARGETS, catalog, compare, parse_c
from explainer.layouts.c import clang

LINUX, WINDOWS = TARGETS[0], TARGETS[3]
HEADER = """
#include <stdint.h>
#include <stdlib.h>
typedef struct { char a; int b; } __attribute__((packed)) After;
struct After { double other; };
typedef struct { char a; } Loose __attribute__((aligned(8)));
#pragma pack(push, 2)
struct Pragma { char a; uint64_t b; };
#pragma pack(pop)
typedef struct Node Node, *Link;
typedef Link Links[2];
struct Node { Links next[3]; void (*calls[2])(int[4]); int (*rows)[9]; struct Inner { short s; } inner; char tail[]; };
struct Bits { unsigned a:1, :0, b:9; unsigned char c; };
#define PAIR(a, b) struct { a; }; struct { b; };
struct Twice { PAIR(char x, long long y) union { struct { char z[3]; } named[2]; float f; }; };
struct Hidden { int shadowed; };
#define shadowed nothing.at.all
"""


@pytest.fixture(scope="module")
def c():
    return parse_c(HEADER)


def places(layout):
    return {field.name: (field.offset, field.size) for field in layout.members()}


def test_attributes_and_pragmas_count(c):
    assert (c.layout("Loose").size, c.layout("Loose").align) == (1, 8)
    assert (c.layout("Pragma").size, c.layout("Pragma")["b"].offset) == (10, 2)
    assert parse_c("typedef struct { char a; int b; } __attribute__((packed)) P;").layout("P").size == 5


def test_declarators_and_anonymous_members_are_followed(c):
    node = {"next": (0, 48), "calls": (48, 16), "rows": (64, 8), "inner": (72, 2), "tail": (74, 0)}
    assert places(c.layout("struct Node", LINUX)) == node and c.layout("Inner").size == 2
    assert places(c.layout("Twice", LINUX)) == {"x": (0, 1), "y": (8, 8), "named": (16, 6), "f": (16, 4)}
    assert [field.size for field in c.layout("Twice", LINUX).fields] == [1, 8, 8]
    assert places(c.layout("Hidden")) == {"shadowed": (0, 4)}


def test_bit_fields_follow_each_targets_rules(c):
    assert [(f.offset, f.bits) for f in c.layout("Bits", LINUX).fields] == [
        (0, (0, 1)),
        (4, (0, 9)),
        (6, None),
    ]
    assert c.layout("Bits", WINDOWS)["c"].offset == 8


def test_options_reach_clang(tmp_path):
    (tmp_path / "sizes.h").write_text("enum Small { A }; struct S { char a[COUNT]; enum Small e; };")
    c = parse_c('#include "sizes.h"', [tmp_path], {"COUNT": 3}, clang_args=["-fshort-enums"])
    assert c.layout("S", LINUX).size == 4


def test_cpp_headers_work():
    text = """namespace n { enum class E : char { A }; template <class T> struct V { T a, b; };
    struct Base {}; struct Child : Base { int c; };
    class S { bool b; E e; int &r; V<int *> v; Child child; void method(); static int shared; }; }"""
    c = parse_c(text, language="c++")
    assert places(c.layout("n::S", LINUX)) == {
        "b": (0, 1),
        "e": (1, 1),
        "r": (8, 8),
        "v": (16, 16),
        "child": (32, 4),
    }


def test_a_header_may_use_the_targets_libc():
    c = parse_c("#include <sys/types.h>\nstruct S { ssize_t n; };")
    assert c.layout("S").fields[0].size in (4, 8)


def test_a_compile_error_is_reported_and_never_a_layout():
    with pytest.raises(ex.InputError, match=r"header:2:.*unknown type name 'nope'"):
        parse_c("struct S { int a; };\nstruct T { nope b; };")
    windows_only = parse_c("#ifndef _WIN32\n#error Windows only\n#endif\nstruct S { long a; };")
    assert windows_only.layout("S", WINDOWS).size == 4
    with pytest.raises(ex.InputError, match="Windows only"):
        windows_only.layout("S", LINUX)


def test_without_clang_the_message_says_how_to_get_one(monkeypatch):
    monkeypatch.setattr(clang.shutil, "which", lambda _: None)
    monkeypatch.setattr(clang, "find_spec", lambda _: None)
    with pytest.raises(ex.BackendError, match="ziglang"):
        parse_c("struct S { int a; };")


def test_clang_is_stopped_at_its_time_limit(monkeypatch):
    monkeypatch.setattr(clang, "TIME_LIMIT", 0.3)
    doubling = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
    with pytest.raises(ex.InputError, match="limit"):
        parse_c(f"#define M0\n{doubling}M40")


@pytest.fixture(scope="module")
def cuda_headers():
    roots = getattr(find_spec("nvidia"), "submodule_search_locations", [])
    folders = [header.parent for root in roots for header in Path(root).glob("*/include/texture_types.h")]
    return need(folders, "the CUDA toolkit's headers, which the dev extra installs on Linux")[:1]


@pytest.mark.toolkit
def test_cuda_h_works_on_all_nine_targets(cuda_headers):
    c = parse_c("#include <cuda.h>", cuda_headers)
    assert {(c.layout("CUtensorMap", t).size, c.layout("CUtensorMap", t).align) for t in TARGETS} == {
        (128, 128)
    }


@pytest.mark.toolkit
def test_the_catalogs_texture_desc_matches_cudas(cuda_headers):
    report = compare(parse_c("#include <texture_types.h>", cuda_headers), catalog.source(), TARGETS)
    assert report.ok and report.checked == ("cudaTextureDesc",)
