"""Read Rust declarations from a source file, from the output of bindgen or from a pasted rustdoc page."""
