"""Which format a file is in, and its pairs of ids."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from explainer.base.report import InputError, unknown_name
from explainer.files import adjacency, foreign
from explainer.files.edge_list import read_edge_list
from explainer.files.pairs import Pairs, ReadOptions
from explainer.files.text import plain_suffix, read_text

TEXT_READERS: dict[str, Callable[[str, str, ReadOptions], Pairs]] = {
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
OTHER_SUFFIXES = re.compile(r"\.(xlsx?|ods|zip|tar|tgz|npz|mat|pkl|json|gexf|dot|gv|adjlist|g6)")
OTHER_SIGNATURE = r"\A\s*(<\?xml|<!doctype|<html|[\[{]\s*[\[{\"]|(strict\s+)?(di)?graph\b[^\n]*\{)"
SIGNATURE_CHARACTERS = 100_000


def read_pairs(path: Path, options: ReadOptions, letters: str = "") -> Pairs:
    """Return the pairs in a file of any known format. For a table of a join, `letters` are its variables."""
    suffix = plain_suffix(path)
    if options.format is not None and options.format not in FORMATS:
        raise unknown_name("format", options.format, FORMATS)
    kind = options.format or SUFFIXES.get(suffix)
    if kind == "parquet":
        return foreign.read_parquet(path, options, letters)
    if kind == "npy":
        return foreign.read_npy(path, options)
    known = f"Save it as CSV, or in another format that is read: {', '.join(FORMATS[1:])}"
    if not kind and OTHER_SUFFIXES.fullmatch(suffix):
        raise InputError(f"{path}: {suffix} files are not read. {known}")
    text = read_text(path, options.encoding)
    if not options.format:
        head, flags = text[:SIGNATURE_CHARACTERS], re.IGNORECASE | re.MULTILINE
        kind = next(
            (name for name, signature in SIGNATURES.items() if re.search(signature, head, flags)), kind
        )
        if not kind and re.search(OTHER_SIGNATURE, head, flags):
            raise InputError(f"{path} looks like XML, HTML, JSON or DOT, not like a table. {known}")
        if re.match(r"version https?://\S+\noid ", head):
            raise InputError(
                f"{path} is a Git LFS pointer, not the file that it stands for. Run `git lfs pull`"
            )
        if not kind and options.header is None and adjacency.is_metis(text):
            kind = "metis"
    if kind is None or kind == "edges":
        return read_edge_list(text, str(path), options, letters)
    return replace(TEXT_READERS[kind](text, str(path), options), notes=(f"read as {kind}",))
