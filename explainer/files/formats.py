"""Work out a file's format from its name and its first lines, and call the reader for that format."""

import re
from dataclasses import replace
from pathlib import Path

from explainer.base.report import InputError, unknown_name
from explainer.files import adjacency, foreign
from explainer.files.edge_list import read_edge_list
from explainer.files.pairs import Pairs, ReadOptions
from explainer.files.text import plain_suffix, read_text

TEXT_READERS = {
    "mtx": foreign.read_matrix_market,
    "gml": foreign.read_gml,
    "graphml": foreign.read_graphml,
    "metis": adjacency.read_metis,
    "dimacs": adjacency.read_dimacs,
    "pajek": adjacency.read_pajek,
}
FORMATS = ("edges", *TEXT_READERS, "parquet", "npy")
SUFFIXES = {f".{name}": name for name in FORMATS if name != "edges"} | {".pq": "parquet", ".graph": "metis"}
SIGNATURES = {
    "mtx": r"\A\s*%+ ?MatrixMarket",
    "graphml": r"\A\s*<[\s\S]*<graphml",
    "gml": r'^[ \t]*(\w+[ \t]+("[^"\n]*"|[\d.]+)[ \t]+)*graph\s*\[',
    "dimacs": r"^p\s+[a-z]+\s+\d+\s+\d+\s*$",
    "pajek": r"^[ \t]*\*(vertices|network)\b",
}
SIGNATURE_CHARACTERS = 100_000
UNSUPPORTED_SUFFIX = re.compile(r"\.(xlsx?|ods|zip|tar|tgz|npz|mat|pkl|json|gexf|dot|gv|adjlist|g6)")
UNSUPPORTED_SIGNATURE = r"\A\s*(<\?xml|<!doctype|<html|[\[{]\s*[\[{\"]|(strict\s+)?(di)?graph\b[^\n]*\{)"
CONVERT_IT = f"Save it as CSV, or in another supported format: {', '.join(FORMATS[1:])}"


def read_pairs(path: Path, options: ReadOptions, variables: str = "") -> Pairs:
    """Return the pairs in a file of any supported format. For a table of a join, `variables` is "xy", "yz" or "xz"."""
    if options.format is not None and options.format not in FORMATS:
        raise unknown_name("format", options.format, FORMATS)
    suffix = plain_suffix(path)
    format = options.format or SUFFIXES.get(suffix)
    if format == "parquet":
        return foreign.read_parquet(path, options, variables)
    if format == "npy":
        return foreign.read_npy(path, options)
    if not format and UNSUPPORTED_SUFFIX.fullmatch(suffix):
        raise InputError(f"{path}: {suffix} files are not read. {CONVERT_IT}")
    text = read_text(path, options.encoding)
    if not options.format:
        format = _format_of_text(text[:SIGNATURE_CHARACTERS], path, format)
    if not format and options.header is None and adjacency.is_metis(text):
        format = "metis"
    if format is None or format == "edges":
        return read_edge_list(text, str(path), options, variables)
    return replace(TEXT_READERS[format](text, str(path)), notes=(f"read as {format}",))


def _format_of_text(start: str, path: Path, by_suffix: str | None) -> str | None:
    """Return the format that the start of a file shows, or else the one that its suffix names."""
    if re.match(r"version https?://\S+\noid ", start):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`")
    for format, signature in SIGNATURES.items():
        if re.search(signature, start, re.IGNORECASE | re.MULTILINE):
            return format
    if not by_suffix and re.search(UNSUPPORTED_SIGNATURE, start, re.IGNORECASE):
        raise InputError(f"{path} looks like XML, HTML, JSON or DOT, not like a table. {CONVERT_IT}")
    return by_suffix
