"""Read Rust declarations: a source file, bindgen's output or a pasted rustdoc page."""

from explainer.layouts.rust.source import RustSource, parse_rust

__all__ = ["RustSource", "parse_rust"]
