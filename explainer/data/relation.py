"""The join's input: a set of u32 pairs, sorted and stored as two columns so that kernels can binary-search it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer.base.report import InputError
from explainer.base.tables import ShownAsTable, Table, counted, preview
from explainer.data.columns import Column, Keys, in_join_order, object_column, pair_columns, u32_keys


class Relation(ShownAsTable):
    """A sorted set of u32 pairs, from an (m, 2) array-like or a DataFrame.

    `labels[key]`, if given, is what the pictures call a key.

    >>> relation = Relation([(2, 1), (0, 5), (2, 1), (0, 3)])
    >>> relation.col0.tolist(), relation.col1.tolist(), relation.repeats_dropped
    ([0, 0, 2], [3, 5, 1], 1)
    """

    col0: Keys
    col1: Keys
    labels: Column | None = None
    repeats_dropped: int = 0

    def __init__(self, pairs: Any, labels: Any = None) -> None:
        if isinstance(pairs, Relation) and labels is None:
            labels = pairs.labels
        self._store_sorted_set(*key_columns(pairs, "pairs"))
        if labels is not None:
            self.labels = labels if isinstance(labels, np.ndarray) else object_column(labels)
            largest = max(int(self.col0.max()), int(self.col1.max())) if len(self) else -1
            if self.labels.ndim != 1 or len(self.labels) <= largest:
                needed = f"one entry for each key up to {largest}"
                raise InputError(f"labels needs {needed}, and has shape {self.labels.shape}")

    @classmethod
    def of_columns(cls, first: Keys, second: Keys) -> Self:
        """Return the relation of two columns that are known to be u32."""
        relation = cls.__new__(cls)
        relation._store_sorted_set(first, second)
        return relation

    @classmethod
    def of_sorted(cls, first: Keys, second: Keys, labels: Column) -> Self:
        """Return the relation of two u32 columns that are known to be sorted and free of repeats."""
        relation = cls.__new__(cls)
        relation.col0, relation.col1, relation.labels = read_only(first), read_only(second), labels
        return relation

    def _store_sorted_set(self, first: Keys, second: Keys) -> None:
        # Each pair becomes the two halves of a 64-bit number, so one vectorised sort orders them.
        packed = np.empty(len(first), "<u8")
        halves = packed.view("<u4")
        halves[1::2], halves[::2] = first, second
        packed.sort()
        is_new = np.ones(len(packed), bool)
        np.not_equal(packed[1:], packed[:-1], out=is_new[1:])
        if not is_new.all():
            halves = packed[is_new].view("<u4")
        self.col0, self.col1 = read_only(halves[1::2].copy()), read_only(halves[::2].copy())
        self.repeats_dropped = len(first) - len(self.col0)

    def __len__(self) -> int:
        return len(self.col0)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.col0.tolist(), self.col1.tolist(), strict=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(np.column_stack([self.col0, self.col1]), dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Relation) and np.array_equal(self, other)

    def _table(self) -> Table:
        rows = [("col0", preview(self.col0, 24)), ("col1", preview(self.col1, 24))]
        return Table(f"Relation of {counted(len(self), 'row')}", rows=rows)


Relations: TypeAlias = tuple[Relation, Relation, Relation]


class Oriented(NamedTuple):
    """A graph in CSR form. Node `x` has the id `ids[x]`, and `neighbours[starts[x]:starts[x + 1]]` are above it."""

    starts: Keys
    neighbours: Keys
    ids: Keys
    self_loops: int


def key_columns(pairs: Any, name: str) -> tuple[Keys, Keys]:
    """Return the u32 columns of a relation or of what its constructor takes, in the order given."""
    if isinstance(pairs, Relation):
        return pairs.col0, pairs.col1
    first, second = pair_columns(pairs, name)
    return u32_keys(first, name, 0), u32_keys(second, name, 1)


def distinct_tables(xy: Any, yz: Any, xz: Any) -> tuple[dict[str, Any], list[int]]:
    """Return the distinct objects among the three by name, and which of them each of the three is.

    An object that is given twice is then read only once, so it may be an iterator. A DataFrame's columns are
    put in the order that their names x, y and z ask for.

    >>> edges = [(0, 1)]
    >>> distinct_tables(edges, [], edges)
    ({'xy': [(0, 1)], 'yz': []}, [0, 1, 0])
    """
    identities = list(dict.fromkeys(map(id, (xy, yz, xz))))
    order = [identities.index(id(pairs)) for pairs in (xy, yz, xz)]
    tables: dict[str, Any] = {}
    for position, name, pairs in zip(order, ("xy", "yz", "xz"), (xy, yz, xz), strict=True):
        if position == len(tables):  # A table that is given twice has only one header, so it counts as xy.
            tables[name] = in_join_order(pairs, name if order.count(position) == 1 else "xy", name)
    return tables, order


def as_relations(xy: Any, yz: Any, xz: Any) -> Relations:
    """Return the three as Relations."""
    tables, order = distinct_tables(xy, yz, xz)
    made = [
        pairs if isinstance(pairs, Relation) else Relation.of_columns(*key_columns(pairs, name))
        for name, pairs in tables.items()
    ]
    return made[order[0]], made[order[1]], made[order[2]]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return `array`, locked against writes."""
    array.flags.writeable = False
    return array
