"""Read C declarations by asking clang. None of its layout rules are rebuilt here."""

from explainer.layouts.c.source import CSource, parse_c

__all__ = ["CSource", "parse_c"]
