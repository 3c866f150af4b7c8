import pytest

from explainer.layouts import compare, parse_c

HEADER = """
void *malloc(unsigned long size); void free(void *); long labs(long value); int abs(int value);
double atof(const char *text); struct Handle { long store; }; union word { int i; float f; };
typedef struct named { char *name; } Named;
"""
PRELUDE = """
from ctypes import *
lib = CDLL(None)
class Named(Structure): _fields_ = [("name", c_char_p)]
"""


@pytest.fixture(scope="module")
def header():
    return parse_c(HEADER)


def check(header, binding, **options):
    module = {}
    exec(PRELUDE + binding, module)
    return compare(header, module, **options)


@pytest.mark.parametrize(
    ("binding", "kind", "says"),
    [
        ("allocate = lib.malloc", "result", "default restype"),
        ("lib.atof.argtypes = [c_char_p]", "result", "default restype"),
        ("lib.labs.restype = c_int8", "result", "long"),
        *(
            (f"lib.abs.{name} = [c_int]", "misspelt", f"sets {name}, which ctypes ignores. Write argtypes")
            for name in ("argtype", "arg_types", "argstypes", "argTypes", "_argtypes_", "args")
        ),
        *(
            (f"lib.labs.{name} = c_long", "misspelt", f"sets {name}, which ctypes ignores. Write restype")
            for name in ("restypes", "res_type", "rettype", "return_type")
        ),
        *(
            (f"class Handle(Structure): {name} = [('store', c_long)]", "misspelt", f"sets {name},")
            for name in ("_fields", "fields", "__fields__", "_field_", "_feilds_")
        ),
        ("class struct_Handle(Structure): _fields_ = [('store', c_char)]", "field-size", "Handle.store"),
        ("class union_word(Union): _fields_ = [('i', c_int), ('f', c_int)]", "field-type", "word.f"),
    ],
)
def test_a_mistake_that_ctypes_accepts_is_a_finding(header, binding, kind, says):
    finding = check(header, binding).findings[0]
    assert finding.kind == kind and says in finding.message


@pytest.mark.parametrize(
    "binding",
    [
        "lib.abs; lib.free",
        "lib.abs.argtypes = [c_int]; lib.abs.args = [c_int]",
        "lib.abs.argnames = ['value']",
        "class Handle(Structure): __slots__ = ['store']",
        "class struct_Handle(Structure): _fields_ = [('store', c_long)]",
    ],
)
def test_a_right_binding_gets_no_finding(header, binding):
    check(header, binding).raise_if_failed()


def test_strict_asks_for_argtypes(header):
    (finding,) = check(header, "lib.abs", strict=True).findings
    assert finding.kind == "not-checked" and "parameters of abs" in finding.message


def test_ctypesgens_string_is_a_pointer(header):
    binding = """
class String(Union): _fields_ = [("raw", POINTER(c_char)), ("data", c_char_p)]
class struct_named(Structure): _fields_ = [("name", String)]
lib.atof.argtypes, lib.atof.restype = [String], c_double
"""
    assert "atof" in (report := check(header, binding, strict=True)).checked and report.ok
