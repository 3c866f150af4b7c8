"""Read declarations whose language is not given, such as those that a user pastes into a box."""

import re
from os import PathLike
from pathlib import Path

from explainer.base.report import BackendError, InputError
from explainer.layouts.c.clang import HOW_TO_GET_CLANG
from explainer.layouts.c.source import CSource, parse_c
from explainer.layouts.rust.source import RustSource, parse_rust

COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
ONLY_IN_RUST = re.compile(r"#!?\[|\bpub\s+(?:struct|union|enum|type|const|mod|use)\b|\bfn\s+\w+\s*[(<]")
ONLY_IN_C = re.compile(
    r"""
      ^[ \t]*\#[ \t]*(?:include|define|pragma)\b
    | \btypedef\s
    | \{ \s*+ (?!pub\b) \w++ [\s*(]++ \w [^{};]*+ \}? \s*+ ;  # A field whose type comes first, as in `{ long x;`.
    """,
    re.MULTILINE | re.VERBOSE,
)
# A struct is usually copied without the #include lines at the top of its file.
STANDARD_TYPES = {
    "stdint.h": r"\bu?int(?:\d+|ptr)_t\b",
    "stddef.h": r"\b(?:size|ptrdiff|wchar)_t\b",
    "stdbool.h": r"\bbool\b",
}


def parse_c_or_rust(text: str | PathLike[str]) -> CSource | RustSource:
    """Return the declarations in a text, or in the file at a Path. It is read as Rust unless it looks like C.

    C may use `uint32_t`, `size_t` and `bool` without including their headers.

    >>> parse_c_or_rust("struct Point { uint16_t x, y; };")
    C source of Point
    >>> parse_c_or_rust("#[repr(C)] struct Point { x: u16, y: u16 }")
    Rust source of 1 struct: Point
    """
    path = None
    if isinstance(text, PathLike):
        path = Path(text)
        try:
            text = path.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
    if not isinstance(text, str):
        raise InputError(f"parse_c_or_rust takes the text of a file or its Path, not {type(text).__name__}")
    code = COMMENT.sub(" ", text)
    if ONLY_IN_RUST.search(code) or not ONLY_IN_C.search(code):
        return parse_rust(text, path=path)
    try:
        return parse_c(text, [path.parent] if path else [], clang_args=_standard_includes(code))
    except BackendError:
        raise BackendError(f"this is C, and reading C needs the compiler clang: {HOW_TO_GET_CLANG}") from None


def _standard_includes(code: str) -> list[str]:
    """Return clang's arguments to include the header of each standard type that is used and not declared."""
    arguments = []
    for header, type_name in STANDARD_TYPES.items():
        is_declared = re.search(rf"{type_name}\s*;", code)  # Only a typedef ends with a type's name.
        if re.search(type_name, code) and not is_declared:
            arguments += ["-include", header]
    return arguments
