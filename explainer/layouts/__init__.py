"""Where the bytes of a `repr(C)` struct are on any target, and whether its C header agrees."""

from explainer.layouts import catalog
from explainer.layouts.c import CSource, parse_c
from explainer.layouts.c.clang import HOW_TO_GET_CLANG as HOW_TO_GET_CLANG
from explainer.layouts.c.clang import find_clang as find_clang
from explainer.layouts.comparison import compare
from explainer.layouts.layout import Hole, Layout
from explainer.layouts.parts import Field
from explainer.layouts.rust import RustSource, parse_rust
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
    "parse_rust",
]
