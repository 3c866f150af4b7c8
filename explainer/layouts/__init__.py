"""The layout checker: where the fields of a `repr(C)` struct are on each target, and whether C agrees.

README.md in this folder follows one struct through the code. tree-sitter and clang are needed only to read a source.
"""

from explainer.layouts import catalog
from explainer.layouts.c.clang import HOW_TO_GET_CLANG as HOW_TO_GET_CLANG
from explainer.layouts.c.clang import find_clang as find_clang
from explainer.layouts.c.source import CSource, parse_c
from explainer.layouts.comparison import compare
from explainer.layouts.languages import parse_c_or_rust
from explainer.layouts.layout import Hole, Layout
from explainer.layouts.parts import Field
from explainer.layouts.rust.source import RustSource, parse_rust
from explainer.layouts.targets import TARGETS, host_target
from explainer.layouts.verdict import Difference

__all__ = [
    "TARGETS",
    "CSource",
    "Difference",
    "Field",
    "Hole",
    "Layout",
    "RustSource",
    "catalog",
    "compare",
    "host_target",
    "parse_c",
    "parse_c_or_rust",
    "parse_rust",
]
