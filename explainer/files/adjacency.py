"""METIS, DIMACS and Pajek: line formats that no library here reads whole. Their headers are checked, not trusted."""

import io
import re
from collections.abc import Iterator

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import Column, object_column
from explainer.files.pairs import Pairs, ReadOptions

METIS_HEADER = re.compile(
    r"\A(?:[ \t]*(?:%.*)?\n)*+[ \t]*(\d+)[ \t]+(\d+)"
    r"(?:[ \t]+([01]{1,3}))?(?:[ \t]+(\d+))?[ \t]*(?:\n|\Z)"
)
PAJEK_VERTEX = re.compile(r'\s*(\d+)\s*(?:"([^"]*)"|(\S*))')


def is_metis(text: str) -> bool:
    """Return whether a text with no telling suffix is, in every detail, a METIS graph."""
    header = METIS_HEADER.match(text)
    lines = text.count("\n", header.end()) + 1 - text.count("\n%", header.end()) if header else 0
    if not header or not 2 < int(header[1]) <= lines <= int(header[1]) + 10:
        return False
    try:
        read_metis(text, "", ReadOptions())
    except InputError:
        return False
    return True


def read_metis(text: str, name: str, _options: ReadOptions) -> Pairs:
    """Return the edges of a METIS graph, whose k-th line lists the neighbours of node k."""
    advice = "If it is an edge list, give format='edges' (--format)"
    header = METIS_HEADER.match(text)
    if not header:
        raise InputError(f"{name} does not start with METIS's numbers of nodes and edges. {advice}")
    nodes, edges = int(header[1]), int(header[2])
    has_size, has_weights, has_edge_weights = (digit == "1" for digit in (header[3] or "").zfill(3))
    skipped = has_size + has_weights * max(1, int(header[4] or 1))
    ranges: list[Column] = []
    for line, row in _lines(text):
        if line <= header[0].rstrip().count("\n") + 1 or row.lstrip().startswith("%"):
            continue
        if len(ranges) >= nodes and row.strip():
            raise InputError(f"{name}, line {line}: METIS's header promises only {nodes:,} nodes. {advice}")
        ranges.append(_nodes(row.split()[skipped :: 1 + has_edge_weights], nodes, name, line))
    second = np.concatenate([np.empty(0, np.int64), *ranges])
    first = np.repeat(np.arange(1, len(ranges) + 1), [len(neighbours) for neighbours in ranges])
    is_mutual = np.array_equal(np.sort(first << 32 | second), np.sort(second << 32 | first))
    if len(second) != 2 * edges or not is_mutual:
        raise InputError(
            f"{name} is truncated, or is not METIS: that lists each of its {edges:,} edges at both ends, and "
            f"this has {len(second):,} ends{' that do not pair up' if not is_mutual else ''}. {advice}"
        )
    return Pairs(first[first <= second], second[first <= second], nodes=range(1, nodes + 1))


def read_dimacs(text: str, name: str, _options: ReadOptions) -> Pairs:
    """Return the `e` or `a` lines of a DIMACS graph."""
    problem = re.search(r"^p\s+[a-z]+\s+(\d+)\s+(\d+)\s*$", text, re.MULTILINE | re.IGNORECASE)
    if not problem:
        raise InputError(f"{name} lacks DIMACS's line `p edge NODES EDGES`")
    pairs = []
    for line, row in _lines(text):
        words = row.split()
        if words and words[0] in ("e", "a"):
            pairs.append(_edge(words[1:], int(problem[1]), name, line))
        elif words and words[0][0] != "c" and words[0] not in ("p", "n", "v", "d", "x"):
            raise InputError(f"{name}, line {line} ({row.strip()[:60]!r}): it is no line of a DIMACS graph")
    # Published files count an edge once or twice, and list it once or twice.
    if int(problem[2]) not in (len(pairs), 2 * len(pairs), len(pairs) / 2):
        raise InputError(
            f"{name} promises {int(problem[2]):,} edges and has {len(pairs):,}; it may be truncated"
        )
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return Pairs(first, second, nodes=range(1, int(problem[1]) + 1))


def read_pajek(text: str, name: str, _options: ReadOptions) -> Pairs:
    """Return every edge and arc of a Pajek network, between labels if those tell the nodes apart."""
    nodes, section = 0, ""
    labels: dict[int, str] = {}
    pairs: list[tuple[int, int]] = []
    for line, row in _lines(text):
        words = row.split()
        if not words or words[0].startswith("%"):
            continue
        if words[0].startswith("*"):
            section = words[0].lower()
            if section == "*vertices" and len(words) > 2 and words[2].isdigit():
                raise InputError(
                    f"{name} is a two-mode Pajek network: it is marked bipartite, and has no triangles"
                )
            if section == "*vertices" and not nodes and words[1:2] and words[1].isdigit():
                nodes = int(words[1])
            elif section not in ("*network", "*edges", "*arcs", "*edgeslist", "*arcslist"):
                raise InputError(f"{name}, line {line}: this Pajek section, {row.strip()[:40]}, is not read")
        elif section == "*vertices" and (vertex := PAJEK_VERTEX.match(row)):
            labels[_node(vertex[1], nodes, name, line)] = vertex[2] or vertex[3] or ""
        elif section in ("*edges", "*arcs"):
            pairs.append(_edge(words, nodes, name, line))
        elif section.endswith("list"):
            node, *others = _nodes(words, nodes, name, line).tolist()
            pairs += [(node, other) for other in others]
        else:
            raise InputError(f"{name}, line {line} ({row.strip()[:60]!r}): it belongs to no Pajek section")
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    if any(labels.values()) and nodes <= len(text) and all(labels.get(end) for pair in pairs for end in pair):
        names = object_column(labels.get(node) or str(node) for node in range(1, nodes + 1))
        if len(set(names)) == nodes:
            return Pairs(names[first - 1], names[second - 1], nodes=names.tolist())
    return Pairs(first, second, nodes=range(1, nodes + 1))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(io.StringIO(text), start=1)


def _node(word: str, count: int, name: str, line: int) -> int:
    if word.isascii() and word.isdigit() and len(word) < 19 and 1 <= int(word) <= count:
        return int(word)
    raise InputError(f"{name}, line {line}: {word[:30]!r} is not a node; they are numbered 1 to {count:,}")


def _nodes(words: list[str], count: int, name: str, line: int) -> Column:
    return np.array([_node(word, count, name, line) for word in words], np.int64)


def _edge(words: list[str], count: int, name: str, line: int) -> tuple[int, int]:
    if len(words) < 2:
        raise InputError(f"{name}, line {line}: an edge needs two ids, and one is missing")
    return _node(words[0], count, name, line), _node(words[1], count, name, line)
