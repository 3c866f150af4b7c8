"""The inputs on which ports of the join go wrong, and how to make a failing one smaller."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from explainer.data.relation import Relation, Relations
from explainer.plan import build_plan

Pairs: TypeAlias = list[tuple[int, int]]
LARGEST_KEY = 2**32 - 1
EDGE_KEYS = (0, 1, 2**31 - 1, 2**31, 2**31 + 1, LARGEST_KEY - 1, LARGEST_KEY)
MAX_SHRINKING_CALLS = 150


class Case(NamedTuple):
    """One call of a port."""

    xy: Pairs
    yz: Pairs
    xz: Pairs
    unit: int

    def relations(self) -> Relations:
        """Return new Relations, so that nothing that a port does to them lasts."""
        xy, yz, xz = (Relation(np.array(pairs, np.uint32).reshape(-1, 2)) for pairs in self[:3])
        return xy, yz, xz

    def renamed(self, keys: dict[int, int]) -> "Case":
        """Return the case with some keys replaced by others in the same order."""
        xy, yz, xz = ([(keys.get(a, a), keys.get(b, b)) for a, b in pairs] for pairs in self[:3])
        return Case(xy, yz, xz, self.unit)


def cases(seed: int) -> list[Case]:
    """Return the cases, smallest first."""
    random = np.random.default_rng(seed)

    def pairs(keys: object, rows: int) -> Pairs:
        return sorted({(a, b) for a, b in random.choice(np.array(keys), (rows, 2)).tolist()})

    def ranges(after_y: range | list[int], after_x: range | list[int]) -> tuple[Pairs, Pairs, Pairs]:
        return [(1, 2)], [(2, z) for z in after_y], [(1, z) for z in after_x]

    found = [Case(*chosen, 4) for chosen in product(([], [(1, 2)]), ([], [(2, 3)]), ([], [(1, 3)]))]
    found += [Case([(key, key)], [(key, key)], [(key, key)], 1) for key in EDGE_KEYS]
    # Either side shorter, and ties. The hit is at a different offset on each side.
    for sides in (([3, 4], [4, 5]), ([4, 5], [3, 4]), ([4], [3, 4, 5]), ([3, 4, 5], [5])):
        found += [Case(*ranges(*map(list, sides)), unit) for unit in (1, 2)]
    # Absent keys before, between and after those present, which make rows of no work.
    sparse = (
        [(x, y) for x, y in product(range(1, 6), repeat=2)],
        [(2, 7), (4, 7), (4, 8)],
        [(2, 7), (2, 8), (4, 8)],
    )
    found += [Case(*sparse, unit) for unit in (1, 3)]
    for unit, blocks, beside in product((4, 32), (1, 2), (-1, 0, 1)):
        total = blocks * unit + beside
        found.append(Case(*ranges(range(total), range(total + 3)), unit))
    for keys, rows, unit in product((range(4), range(12), EDGE_KEYS), (6, 40), (1, 5, 64)):
        found.append(Case(pairs(keys, rows), pairs(keys, rows + 3), pairs(keys, rows - 2), unit))
    # A hub across many blocks, more blocks than a block has threads, and more rows than one tile of a scan.
    hub = [(0, 1), (1, 2), (3, 2)], [(2, z) for z in range(0, 3000, 2)], [(1, z) for z in range(0, 6000, 3)]
    found += [Case(*hub, unit) for unit in (1, 64, 1024)]
    found.append(Case(pairs(range(90), 1500), pairs(range(90), 400), pairs(range(90), 500), 1024))
    return sorted(found, key=lambda case: (sum(map(len, case[:3])), build_plan(*case.relations()).total_work))


def shrunk(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Return a case that still fails, with as many rows dropped as a bounded number of calls allows."""
    calls = 0
    while smaller := next(
        (
            each
            for each in _with_fewer_rows(case)
            if (calls := calls + 1) <= MAX_SHRINKING_CALLS and fails(each)
        ),
        None,
    ):
        case = smaller
    return case


def _with_fewer_rows(case: Case) -> Iterator[Case]:
    count = max(map(len, case[:3]))
    while count:
        for name, pairs in zip(("xy", "yz", "xz"), case[:3], strict=True):
            for start in range(0, len(pairs), count)[:8]:
                yield case._replace(**{name: pairs[:start] + pairs[start + count :]})  # type: ignore[arg-type]
        count //= 2
