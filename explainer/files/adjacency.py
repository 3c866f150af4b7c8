"""Read METIS, DIMACS and Pajek files, which none of our libraries reads fully. Sizes in headers are checked."""

import io
import re

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import Column, object_column
from explainer.files.pairs import Pairs

# Any comments, and then "nodes edges [three flags] [weights for each node]".
METIS_HEADER = re.compile(
    r"\A(?:[ \t]*(?:%.*)?\n)*+[ \t]*(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3}))?(?:[ \t]+(\d+))?[ \t]*(?:\n|\Z)"
)
PAJEK_VERTEX = re.compile(r'\s*(\d+)\s*(?:"([^"]*)"|(\S*))')


def is_metis(text: str) -> bool:
    """Return whether a text passes every check of a METIS graph, which has no signature to recognise."""
    if not (header := METIS_HEADER.match(text)):
        return False
    line_count = text.count("\n", header.end()) + 1 - text.count("\n%", header.end())
    try:
        # There is a line for each node, and perhaps a few blank ones.
        return 2 < int(header[1]) <= line_count <= int(header[1]) + 10 and bool(read_metis(text, ""))
    except InputError:
        return False


def read_metis(text: str, name: str) -> Pairs:
    """Return the edges of a METIS graph, whose k-th line lists the neighbours of node k."""
    advice = "If it is an edge list, give format='edges' (--format)"
    if not (header := METIS_HEADER.match(text)):
        raise InputError(f"{name} does not start with METIS's numbers of nodes and edges. {advice}")
    nodes, edges = int(header[1]), int(header[2])
    has_size, has_weights, has_edge_weights = (digit == "1" for digit in (header[3] or "").zfill(3))
    weight_count = max(1, int(header[4] or 1)) if has_weights else 0
    neighbour_words = slice(has_size + weight_count, None, 2 if has_edge_weights else 1)
    header_lines = header[0].rstrip().count("\n") + 1
    neighbours: list[Column] = []
    for line, row in enumerate(io.StringIO(text), start=1):
        if line <= header_lines or row.lstrip().startswith("%"):
            continue
        if len(neighbours) >= nodes and row.strip():
            raise InputError(f"{name}, line {line}: METIS's header promises only {nodes:,} nodes. {advice}")
        neighbours.append(np.array(_nodes(row.split()[neighbour_words], nodes, name, line), np.int64))
    first = np.repeat(np.arange(1, len(neighbours) + 1), list(map(len, neighbours)))
    second = np.concatenate([np.empty(0, np.int64), *neighbours])
    is_symmetric = np.array_equal(np.sort(first << 32 | second), np.sort(second << 32 | first))
    if len(second) != 2 * edges or not is_symmetric:
        found = f"{len(second):,} ends" if is_symmetric else f"{len(second):,} ends that do not pair up"
        problem = f"METIS lists each of its {edges:,} edges at both ends, and this file has {found}"
        raise InputError(f"{name} is truncated, or is not METIS. {problem}. {advice}")
    return Pairs(first[first <= second], second[first <= second], nodes=range(1, nodes + 1))


def read_dimacs(text: str, name: str) -> Pairs:
    """Return the `e` or `a` lines of a DIMACS graph."""
    if not (header := re.search(r"^p\s+[a-z]+\s+(\d+)\s+(\d+)\s*$", text, re.MULTILINE | re.IGNORECASE)):
        raise InputError(f"{name} lacks DIMACS's line `p edge NODES EDGES`")
    nodes, edges = int(header[1]), int(header[2])
    pairs = []
    for line, row in enumerate(io.StringIO(text), start=1):
        words = row.split()
        if words and words[0] in ("e", "a"):
            pairs.append(_edge(words[1:], nodes, name, line))
        elif words and words[0][0] != "c" and words[0] not in ("p", "n", "v", "d", "x"):
            raise InputError(f"{name}, line {line} ({row.strip()[:60]!r}): this is not a DIMACS line")
    # Published files count an edge once or twice, and list it once or twice.
    if edges not in (len(pairs), 2 * len(pairs), len(pairs) / 2):
        raise InputError(f"{name} promises {edges:,} edges and has {len(pairs):,}; it may be truncated")
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return Pairs(first, second, nodes=range(1, nodes + 1))


def read_pajek(text: str, name: str) -> Pairs:
    """Return every edge and arc of a Pajek network. The ids are the labels, if those are all different."""
    nodes, section = 0, ""
    labels: dict[int, str] = {}
    pairs: list[tuple[int, int]] = []
    for line, row in enumerate(io.StringIO(text), start=1):
        words = row.split()
        if not words or words[0].startswith("%"):
            continue
        if words[0].startswith("*"):
            section = words[0].lower()
            if section == "*vertices" and len(words) > 2 and words[2].isdigit():
                raise InputError(f"{name} is a two-mode Pajek network: it is bipartite, and has no triangles")
            if section == "*vertices" and not nodes and len(words) > 1 and words[1].isdigit():
                nodes = int(words[1])
            elif section not in ("*network", "*edges", "*arcs", "*edgeslist", "*arcslist"):
                raise InputError(f"{name}, line {line}: this Pajek section, {row.strip()[:40]}, is not read")
        elif section == "*vertices" and (vertex := PAJEK_VERTEX.match(row)):
            labels[_node(vertex[1], nodes, name, line)] = vertex[2] or vertex[3] or ""
        elif section in ("*edges", "*arcs"):
            pairs.append(_edge(words, nodes, name, line))
        elif section.endswith("list"):
            node, *others = _nodes(words, nodes, name, line)
            pairs += [(node, other) for other in others]
        else:
            raise InputError(f"{name}, line {line} ({row.strip()[:60]!r}): it belongs to no Pajek section")
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    # Comparing `nodes` with the file's length keeps a false header from using up the memory.
    if any(labels.values()) and nodes <= len(text) and all(labels.get(end) for pair in pairs for end in pair):
        names = object_column(labels.get(node) or str(node) for node in range(1, nodes + 1))
        if len(set(names)) == nodes:
            return Pairs(names[first - 1], names[second - 1], nodes=names.tolist())
    return Pairs(first, second, nodes=range(1, nodes + 1))


def _node(word: str, count: int, name: str, line: int) -> int:
    if word.isascii() and word.isdigit() and len(word) < 19 and 1 <= int(word) <= count:
        return int(word)
    raise InputError(f"{name}, line {line}: {word[:30]!r} is not a node; they are numbered 1 to {count:,}")


def _nodes(words: list[str], count: int, name: str, line: int) -> list[int]:
    return [_node(word, count, name, line) for word in words]


def _edge(words: list[str], count: int, name: str, line: int) -> tuple[int, int]:
    if len(words) < 2:
        raise InputError(f"{name}, line {line}: an edge needs two ids, and one is missing")
    return _node(words[0], count, name, line), _node(words[1], count, name, line)
