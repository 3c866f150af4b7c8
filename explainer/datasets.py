"""Graphs and relations to learn on. None needs a network, and each generator gives the same data for the same seed."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.memory import allocate
from explainer.base.report import InputError, whole_number
from explainer.data.columns import MAX_ROWS, U32_MAX, Keys
from explainer.data.graph import Graph
from explainer.data.relation import Relation, Relations

__all__ = [
    "hubs",
    "karate_club",
    "kronecker",
    "kronecker_edges",
    "les_miserables",
    "lesson_graph",
    "looped_star",
    "skewed",
    "uniform",
]

# Graph500's chances that an edge falls in each quarter of the matrix: top left, top right, bottom left.
KRONECKER_CHANCES = (0.57, 0.19, 0.19)


def lesson_graph() -> Graph:
    """Return the graph that runs through the lessons. Its letters are in degree order, so A is key 0.

    >>> lesson_graph()
    Graph of 9 nodes and 20 edges
    """
    higher = {"A": "BI", "B": "EGH", "C": "DEHI", "D": "EFGH", "E": "FG", "F": "GHI", "G": "I", "H": "I"}
    return Graph([(node, other) for node, others in higher.items() for other in others])


def karate_club() -> Graph:
    """Return the friendships in Zachary's karate club (1977), as NetworkX ships them.

    >>> karate_club()
    Graph of 34 nodes and 78 edges
    """
    import networkx

    return Graph(networkx.karate_club_graph())


def les_miserables() -> Graph:
    """Return which characters of Les Misérables share a chapter (Knuth, 1993), as NetworkX ships them.

    >>> les_miserables()
    Graph of 77 nodes and 254 edges
    """
    import networkx

    return Graph(networkx.les_miserables_graph())


def uniform(rows: int = 200, keys: int = 40, seed: int = 0) -> Relations:
    """Return xy, yz and xz, each of `rows` pairs drawn evenly from `keys` keys, less any repeats.

    >>> [len(relation) for relation in uniform(rows=50, keys=2**32)]
    [50, 50, 50]
    """
    random, shape = _random(seed), (_checked_rows(rows), 2)
    keys = whole_number("keys", keys, low=1, high=U32_MAX + 1)
    xy, yz, xz = (Relation(random.integers(0, keys, shape, np.uint32)) for _ in range(3))
    return xy, yz, xz


def skewed(rows: int = 200, keys: int = 100, skew: float = 1.0, seed: int = 0) -> Relations:
    """Return xy, yz and xz, each of exactly `rows` pairs, whose first keys follow Zipf's law.

    Key k is first in a pair in proportion to 1 / (k + 1)^skew. At 0 all rows have about the same work. As it
    rises, a few rows, those whose x and y are both popular, come to hold most of it.

    >>> [len(relation) for relation in skewed(rows=100, skew=2)]
    [100, 100, 100]
    """
    keys = whole_number("keys", keys, low=1, high=1 << 24)
    rows = whole_number("rows", _checked_rows(rows), low=0, high=keys * keys)
    if not isinstance(skew, Real) or not 0 <= float(skew) <= 10:
        raise InputError(f"skew must be a number from 0 to 10, not {skew!r}")
    random = _random(seed)
    weights = np.arange(1.0, keys + 1) ** -float(skew)

    def relation() -> Relation:
        degrees = np.zeros(keys, np.int64)
        while left := rows - degrees.sum():  # A key is first in at most `keys` pairs.
            chances = weights * (degrees < keys)
            degrees = np.minimum(degrees + random.multinomial(left, chances / chances.sum()), keys)
        seconds = [random.choice(keys, degree, replace=False) for degree in degrees[degrees > 0]]
        firsts = np.repeat(np.arange(keys), degrees)
        return Relation(np.column_stack([firsts, np.concatenate([firsts[:0], *seconds])]))

    return relation(), relation(), relation()


def looped_star(leaves: int = 1000) -> Relations:
    """Return three copies of a star with edges both ways and a loop on its hub, key 0.

    Any two of them join to about leaves² rows, though there are only 3 * leaves + 1 triangles.

    >>> list(looped_star(2)[0])
    [(0, 0), (0, 1), (0, 2), (1, 0), (2, 0)]
    """
    star = Relation(_star(0, 0, np.arange(_checked_rows(leaves, "leaves") + 1)))
    return star, star, star


def hubs(degree: int = 1000, background: int | None = None, seed: int = 0) -> Relations:
    """Return xy, yz and xz with a hub of `degree` in all six columns, so that no order of two joins is good.

    Each also has `background` uniform pairs, by default as many as `degree`.

    >>> [len(relation) for relation in hubs(degree=100, background=0)]
    [199, 199, 199]
    """
    degree = _checked_rows(degree, "degree", low=1)
    background_shape = (degree if background is None else _checked_rows(background, "background"), 2)
    random = _random(seed)
    x, y, z = random.integers(0, degree, 3).tolist()

    def relation(first_hub: int, second_hub: int) -> Relation:
        star = _star(first_hub, second_hub, np.arange(degree))
        return Relation(np.concatenate([star, random.integers(0, degree, background_shape)]))

    return relation(x, y), relation(y, z), relation(x, z)


def kronecker(scale: int = 10, edge_factor: int = 16, seed: int = 0) -> Graph:
    """Return the graph of `kronecker_edges`.

    >>> kronecker(scale=6).node_count <= 64
    True
    """
    return Graph(kronecker_edges(scale, edge_factor, seed))


def kronecker_edges(scale: int = 10, edge_factor: int = 16, seed: int = 0) -> Keys:
    """Return the raw edges of a Graph500 Kronecker graph on 2^scale ids, self-loops and repeats included.

    >>> kronecker_edges(scale=6).shape
    (1024, 2)
    """
    scale = whole_number("scale", scale, low=0, high=31)
    count = _checked_rows(whole_number("edge_factor", edge_factor, low=0) << scale, "edge_factor * 2^scale")
    edges = allocate((count, 2), np.uint32, f"{count:,} edges", "Use a smaller scale.")
    random = _random(seed)
    names = random.permutation(1 << scale).astype(np.uint32)
    a, ab, abc = np.cumsum(KRONECKER_CHANCES).tolist()
    for part in np.array_split(edges, count // (1 << 16) + 1):
        rows, columns = np.zeros((2, len(part)), np.uint32)
        for _ in range(scale):  # Each draw picks a quarter, which gives one bit of the row and of the column.
            draw = random.random(len(part), np.float32)
            rows = rows << 1 | (draw >= ab)
            columns = columns << 1 | ((draw >= a) & (draw < ab) | (draw >= abc))
        part[:, 0], part[:, 1] = names[rows], names[columns]
    return edges


def _star(first_hub: int, second_hub: int, keys: NDArray[Any]) -> NDArray[Any]:
    spokes = [(np.full_like(keys, first_hub), keys), (keys, np.full_like(keys, second_hub))]
    return np.concatenate([np.column_stack(columns) for columns in spokes])


def _checked_rows(count: int, name: str = "rows", low: int = 0) -> int:
    """Return `count`, or raise InputError if it is not a number of rows that would fit in memory."""
    count = whole_number(name, count, low=low, high=MAX_ROWS)
    allocate((count, 2), np.uint64, f"{count:,} rows", f"Lower {name}.")
    return count


def _random(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, low=0))
